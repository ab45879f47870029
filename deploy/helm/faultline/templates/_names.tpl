{{- define "faultline.selector" -}}
app.kubernetes.io/name: faultline
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "faultline.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "faultline.selector" . | nindent 2 }}
{{- end }}

{{- define "faultline.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Helm holds numbers as floats, and would print a large one with an exponent. */}}
{{- define "faultline.config" -}}
{{- range $name, $values := .Values.settings }}
{{- range $value := ternary $values (list $values) (kindIs "slice" $values) }}
{{- if kindIs "bool" $value }}
{{ $name }} = {{ ternary "on" "off" $value }}
{{- else if kindIs "float64" $value }}
{{ $name }} = {{ int64 $value }}
{{- else }}
{{ $name }} = "{{ $value }}"
{{- end }}
{{- end }}
{{- end }}
{{- end }}
