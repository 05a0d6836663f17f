{{- if .Values.deployment }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations:
    sandbox/ready: {{ ne (toString .Values.ready) "false" | quote }}
spec:
  replicas: {{ .Values.replicas }}
  # With the default strategy, Helm 3 can take a Deployment with no ready pod for ready.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        sandbox/ready: {{ ne (toString .Values.ready) "false" | quote }}
    spec:
      containers:
        - name: web
          image: {{ printf "%v:%v" .Values.image.repository .Values.image.tag | quote }}
{{- end }}
