apiVersion: v2
name: podfold
description: MapReduce for Kubernetes, in Python
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
