{{- if .Values.networkPolicy.enabled }}
{{- range .Values.jobNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "podfold.name" $ }}-jobs
  namespace: {{ quote . }}
  labels: {{- include "podfold.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions: [{ key: mapreduce.podfold/role, operator: Exists }]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: mapreduce.podfold/role, operator: Exists }]
      ports: [{ port: 7070 }, { port: 7071 }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote $.Release.Namespace }} }
          podSelector:
            matchLabels: {{- include "podfold.selector" (list $ "operator") | nindent 14 }}
      ports: [{ port: 7070 }]
{{- end }}
{{- end }}
