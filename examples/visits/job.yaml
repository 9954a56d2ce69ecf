# Each user's clicks, cut into visits at gaps of more than 30 minutes.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: visits}
spec:
  inputs:
    clicks: {url: s3://demo/clicks/, format: jsonl}
  output: {url: s3://demo/out/visits/, format: jsonl}
  code: |
    from datetime import datetime, timedelta

    GAP = timedelta(minutes=30)

    def by_user(click):
        yield click["user"], datetime.fromisoformat(click["time"])

    def visits(user, times):
        # The shuffle has sorted the times, so a user of any size needs only this one dict.
        first = next(times)
        visit = {"user": user, "start": first, "end": first, "clicks": 1}
        for time in times:
            if time - visit["end"] > GAP:
                yield visit
                visit = {"user": user, "start": time, "end": time, "clicks": 0}
            visit["end"] = time
            visit["clicks"] += 1
        yield visit

    def job(clicks):
        return clicks.map(by_user).reduce(visits, order_by=lambda time: time)
