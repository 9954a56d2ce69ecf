# Events joined to users who fit in memory: each task looks them up, and nothing is shuffled.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: join-side-file}
spec:
  inputs:
    events: {url: s3://demo/events/, format: parquet, columns: [id, user, cents]}
  files:
    users: s3://demo/users/users.csv
  output: {url: s3://demo/out/join-side-file/, format: parquet}
  code: |
    import csv
    import functools

    def job(events, *, users):
        @functools.cache  # Only processes that map read the file, and each does so once.
        def countries():
            with users.open(encoding="utf-8", newline="") as file:
                return {row["user"]: row["country"] for row in csv.DictReader(file)}

        def with_country(event):
            yield event | {"country": countries().get(event["user"], "unknown")}

        return events.map(with_country)
