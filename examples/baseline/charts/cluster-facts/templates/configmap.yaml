apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  environment: {{ .Values.environment | quote }}
  clusterUid: {{ .Values.clusterUid | quote }}
