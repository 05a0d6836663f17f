{{- range $event, $object := .Values.hookObject }}
---
apiVersion: {{ $object.apiVersion }}
kind: {{ $object.kind | quote }}
metadata:
  name: {{ $.Release.Name }}-{{ $event }}
  annotations:
    helm.sh/hook: {{ $event }}
{{- end }}
{{- with .Values.object }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind | quote }}
metadata:
  name: {{ $.Release.Name }}-object
{{- end }}
