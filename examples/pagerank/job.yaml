# PageRank, with two steps a round. `outlinks` is computed once and read in every round.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: pagerank}
spec:
  inputs:
    links: {url: s3://demo/links/}
  output: {url: s3://demo/out/pagerank/}
  params: {rounds: "3"}
  code: |
    from podfold import agg

    DAMPING = 0.85

    def by_source(line):
        source, target = line.split()
        yield source, target

    def first_rank(pair):
        yield pair[0], 1.0

    def shares(match):
        page, (targets, rank) = match
        yield page, 0.0  # A page that nothing links to still gets a rank.
        for target in targets:
            yield target, rank / len(targets)

    def damped(pair):
        page, received = pair
        yield page, 1 - DAMPING + DAMPING * received

    def job(links, *, rounds):
        outlinks = links.map(by_source).aggregate(agg.union())
        ranks = outlinks.map(first_rank)
        for _ in range(int(rounds)):
            ranks = outlinks.join(ranks).map(shares).aggregate(agg.sum()).map(damped)
        return ranks
