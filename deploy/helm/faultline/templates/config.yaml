{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "faultline.metadata" . | nindent 2 }}
data:
  faultline.conf: |
    {{- include "faultline.config" . | trim | nindent 4 }}
