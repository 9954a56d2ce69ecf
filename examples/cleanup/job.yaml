# Thousands of small gzip JSON Lines files into a few Parquet files, with no shuffle.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: cleanup}
spec:
  inputs:
    readings: {url: "s3://demo/readings/*/*.jsonl.gz", format: jsonl}
  output:
    url: s3://demo/out/cleanup/
    format: parquet
    compression: zstd
    schema:
      - sensor: string
      - time: timestamp
      - celsius: float64
  code: |
    import podfold

    dropped = podfold.Counter("readings without a value")

    def clean(reading):
        value = reading.get("value")
        if value is None:
            dropped.add()
            return
        yield {
            "sensor": reading["sensor"].strip().lower(),
            "time": reading["time"],  # The schema parses it.
            "celsius": (value - 32) / 1.8 if reading["unit"] == "F" else value,
        }

    def job(readings):
        return readings.map(clean)
