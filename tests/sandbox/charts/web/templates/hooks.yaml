{{- range $event, $job := .Values.hooks }}
{{- $job = $job | default dict }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name | trunc 48 }}-{{ $event }}
  annotations:
    helm.sh/hook: {{ $event }}
    sandbox/outcome: {{ $job.outcome | default "pass" | quote }}
    sandbox/seconds: {{ $job.seconds | default 0 | quote }}
    sandbox/hold: {{ $job.hold | default "" | quote }}
    {{- if $job.log }}
    helm.sh/hook-output-log-policy: hook-failed
    {{- end }}
spec:
  backoffLimit: 0
  template:
    {{- with $job.log }}
    metadata:
      annotations:
        sandbox/log: {{ quote . }}
    {{- end }}
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example/hook
{{- end }}
