apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "faultline.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  # Owners and annotations. Each agent asks only for its own node's pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  # An Event for each incident, patched when that is revised.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if .Values.nodeCondition }}
  # The AcceleratorFault condition. A cordon or a taint is in the spec, which this cannot change.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
