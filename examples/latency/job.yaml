# Mean and p99 latency per URL, from CSV logs with a few bad rows.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: latency}
spec:
  inputs:
    logs:
      url: s3://demo/logs/
      format: csv
      columns: [url, ms]
      types: {ms: float64}
  output: {url: s3://demo/out/latency/, format: csv}
  maxBadRecords: 100  # They are saved in the output's _podfold/ folder.
  code: |
    from podfold import agg

    def by_url(row):
        yield row["url"], row["ms"]

    def as_row(pair):
        url, summary = pair
        (p99,) = summary["tail"]
        yield {"url": url, "requests": summary["n"], "mean_ms": summary["mean"], "p99_ms": p99}

    def job(logs):
        summary = agg.row(n=agg.count(), mean=agg.mean(), tail=agg.quantiles(0.99))
        return logs.map(by_url).aggregate(summary).map(as_row)
