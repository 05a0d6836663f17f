{{- $jobs := deepCopy .Values.hooks }}
{{- if kindIs "map" .Values.job }}
{{- $_ := set $jobs "job" .Values.job }}
{{- end }}
{{- range $event, $job := $jobs }}
{{- $job = $job | default dict }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name | trunc 48 }}-{{ $event }}
  annotations:
    sandbox/seconds: {{ $job.seconds | default 0 | quote }}
    sandbox/hold: {{ $job.hold | default "" | quote }}
    {{- if ne $event "job" }}
    helm.sh/hook: {{ $event }}
    {{- end }}
    {{- with $job.deletePolicy }}
    helm.sh/hook-delete-policy: {{ quote . }}
    {{- end }}
    {{- with $job.outputPolicy }}
    helm.sh/hook-output-log-policy: {{ quote . }}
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
        - name: job
          image: {{ $job.image | default "sandbox/exit" | quote }}
{{- end }}
