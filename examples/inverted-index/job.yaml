# Which files hold each word stem. The code is in a module, and needs a library from PyPI.
apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata: {name: inverted-index}
spec:
  inputs:
    books: {url: s3://demo/books/}
  output: {url: s3://demo/out/inverted-index/, format: jsonl}
  module: inverted_index
  # kubectl create configmap inverted-index --from-file examples/inverted-index/inverted_index.py
  configMap: inverted-index
  requirements: ["snowballstemmer>=3,<4"]
