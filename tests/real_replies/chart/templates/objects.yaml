{{- with .Values.fail }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations:
    sandbox/ready: {{ not .Values.stuck | quote }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers: [{name: web, image: example/web}]
{{- with .Values.extra }}
---
{{ toYaml . }}
{{- end }}
{{- with .Values.job }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name | default (printf "%s-migrate" $.Release.Name) }}
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-output-log-policy: hook-failed
    sandbox/outcome: {{ .outcome | default "pass" }}
    sandbox/hold: {{ .hold | default "" | quote }}
spec:
  template:
    {{- with .log }}
    metadata:
      annotations: {sandbox/log: {{ quote . }}}
    {{- end }}
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: example/hook}]
{{- end }}
