# Word count by two scripts that know nothing of podfold. `podfold submit` ships them.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: streaming}
spec:
  inputs:
    books: {url: s3://demo/books/}
  output: {url: s3://demo/streamed-counts/}
  streaming:
    mapper: words.py
    combiner: total.py
    reducer: total.py
    properties:
      mapreduce.job.reduces: 2
