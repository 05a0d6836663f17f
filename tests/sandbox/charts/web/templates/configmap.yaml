{{- if .Values.fail }}
{{- fail (printf "%v (password: %v)" .Values.fail (.Values.password | default "none")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  {{- if .Values.webhook }}
  labels:
    sandbox/webhook: "true"
  {{- end }}
data:
  version: {{ .Chart.Version | quote }}
  values: {{ toJson .Values | quote }}
