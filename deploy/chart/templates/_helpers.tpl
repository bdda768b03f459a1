{{- define "procura.name" -}}
{{ .Release.Name }}-mint
{{- end }}

{{- define "procura.keySecret" -}}
{{ include "procura.name" . }}-keys
{{- end }}

{{- define "procura.issuer" -}}
{{- $scheme := ternary "http" "https" (empty .Values.tls.secretName) -}}
{{ .Values.issuer | default (printf "%s://%s.%s.svc:8080" $scheme (include "procura.name" .) .Release.Namespace) }}
{{- end }}

{{- define "procura.selector" -}}
app.kubernetes.io/name: procura-mint
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "procura.labels" -}}
{{ include "procura.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "procura.metadata" -}}
name: {{ include "procura.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "procura.labels" . | nindent 2 }}
{{- end }}

{{/* For objects that belong to no namespace, whose names two releases must not share. */}}
{{- define "procura.clusterName" -}}
{{ .Release.Namespace }}:{{ include "procura.name" . }}
{{- end }}
