apiVersion: v2
name: podfold
description: MapReduce for Kubernetes, in Python
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.29.0-0"
