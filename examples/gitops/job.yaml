apiVersion: mapreduce.podfold/v1alpha1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  inputs:
    books: { url: "s3://demo/books/" }
  output: { url: "s3://demo/counts/", ifExists: Replace }
  module: wordcount
  configMap: wordcount-code
