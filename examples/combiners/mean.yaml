# The right mean: sums and counts travel, and only the reducer divides.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: mean}
spec:
  inputs:
    lines: {url: latencies.txt}
  output: {url: ../../out/mean, ifExists: Replace}
  code: |
    def latency(line):
        url, milliseconds = line.split()
        yield url, (float(milliseconds), 1)

    def add_up(url, tallies):
        total = count = 0
        for part, weight in tallies:
            total, count = total + part, count + weight
        yield url, (total, count)

    def mean(url, tallies):
        for _, (total, count) in add_up(url, tallies):
            yield url, total / count

    def job(lines):
        return lines.map(latency).reduce(mean, combiner=add_up)
