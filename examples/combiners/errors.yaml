# ERROR lines of each kind: the mapper filters, and the combiner turns five pairs into two.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: errors}
spec:
  inputs:
    lines: {url: app.log}
  output: {url: ../../out/errors, ifExists: Replace}
  code: |
    def errors(line):
        _, level, kind, *_ = line.split()
        if level == "ERROR":
            yield kind, 1

    def total(kind, counts):
        yield kind, sum(counts)

    def job(lines):
        return lines.map(errors).reduce(total, combiner=total)
