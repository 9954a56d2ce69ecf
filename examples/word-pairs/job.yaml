# The 100 commonest word pairs. The first step counts, and the second picks the top.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: word-pairs}
spec:
  inputs:
    books: {url: s3://demo/books/}
  output: {url: s3://demo/out/word-pairs/}
  code: |
    from itertools import pairwise

    from podfold import agg

    def pairs(line):
        for first, second in pairwise(line.lower().split()):
            yield f"{first} {second}", 1

    def under_one_key(counted):
        pair, count = counted
        yield "all", (count, pair)

    def one_a_line(top):
        _, commonest = top
        return [(pair, count) for count, pair in commonest]

    def job(books):
        counts = books.map(pairs).aggregate(agg.sum())
        # One key is no bottleneck here: each mapper sends on only its own top 100.
        return counts.map(under_one_key).aggregate(agg.top(100)).map(one_a_line)
