apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "procura.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "procura.selector" . | nindent 6 }}
