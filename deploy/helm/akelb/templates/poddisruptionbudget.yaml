{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "akelb.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # a broken controller must not hold up a node's drain
  selector:
    matchLabels:
      {{- include "akelb.selector" . | nindent 6 }}
{{- end }}
