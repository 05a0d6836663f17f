apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  currency: {{ .Values.currency | quote }}
