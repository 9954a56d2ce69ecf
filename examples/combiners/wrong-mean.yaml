# Wrong on purpose: `podfold check` shows why.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: wrong-mean}
spec:
  inputs:
    lines: {url: latencies.txt}
  output: {url: ../../out/wrong-mean, ifExists: Replace}
  code: |
    import statistics

    def latency(line):
        url, milliseconds = line.split()
        yield url, float(milliseconds)

    def mean(url, values):
        yield url, statistics.fmean(values)

    def job(lines):
        return lines.map(latency).reduce(mean, combiner=mean)
