apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data: {{ toJson .Values.config }}
{{- with .Values.secret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}
stringData: {{ toJson . }}
{{- end }}
{{- with .Values.storageClass }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $.Release.Name }}
spec:
  storageClassName: {{ quote . }}
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
{{- end }}
{{- with .Values.service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}
  annotations:
    sandbox/ready: {{ quote $.Values.loadBalancerReady }}
spec:
  type: {{ . }}
  selector:
    app: {{ $.Release.Name }}
  ports:
    - {port: 80, targetPort: 8080}
{{- end }}
{{- with .Values.autoscaler }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $.Release.Name }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: {{ $.Values.kind }}, name: {{ $.Release.Name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
{{- end }}
{{- with .Values.customResource }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ $.Release.Name }}
spec: {{ toJson (.spec | default dict) }}
{{- end }}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
