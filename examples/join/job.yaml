# Events joined to users in the shuffle, so both sides and any one key may be of any size.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: join}
spec:
  inputs:
    events: {url: s3://demo/events/, format: parquet, columns: [id, user, cents]}
    users: {url: s3://demo/users/, format: csv}
  output: {url: s3://demo/out/join/, format: parquet}
  code: |
    import pyarrow as pa

    def events_by_user(batch):
        return pa.record_batch({"key": batch["user"], "value": batch.to_struct_array()})

    def country_by_user(row):
        yield row["user"], row["country"]

    def with_country(match):
        _, (event, country) = match
        yield event | {"country": country or "unknown"}

    def job(events, users):
        left, right = events.map_batches(events_by_user), users.map(country_by_user)
        return left.join(right, how="left").map(with_country)
