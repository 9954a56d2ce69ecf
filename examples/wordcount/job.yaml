apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: wordcount}
spec:
  inputs:
    books: {url: s3://demo/books/}
  output: {url: s3://demo/counts/}
  code: |
    def words(line):
        for word in line.split():
            yield word, 1

    def total(word, counts):
        yield word, sum(counts)

    def job(books):
        return books.map(words).reduce(total, combiner=total)
