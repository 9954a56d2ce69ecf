# The ConfigMap's name ends in a hash of wordcount.py. Editing the file thus changes the job's
# spec.configMap, which starts a new run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
configMapGenerator:
  - name: wordcount-code
    files: [wordcount.py]
configurations: [references.yaml]
