# Tells Kustomize that a job's spec.configMap names a ConfigMap.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - { group: mapreduce.podfold, kind: MapReduceJob, path: spec/configMap }
