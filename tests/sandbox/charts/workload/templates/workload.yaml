apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ .Release.Name }}
spec:
  {{- if and (ne .Values.kind "DaemonSet") (not (kindIs "invalid" .Values.replicas)) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- if eq .Values.kind "StatefulSet" }}
  serviceName: {{ .Release.Name }}
  {{- else if eq .Values.kind "Deployment" }}
  # With pods allowed to be unavailable, Helm 3 can take a Deployment with no ready pod for ready.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  {{- end }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      {{- with .Values.log }}
      annotations:
        sandbox/log: {{ quote . }}
      {{- end }}
    spec:
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.initImage }}
      initContainers:
        - name: init
          image: {{ quote . }}
      {{- end }}
      containers:
        - name: app
          image: {{ quote .Values.image }}
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext: {{ toJson . }}
          {{- end }}
          {{- if .Values.probe }}
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
          {{- end }}
          {{- with .Values.secretRef }}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
          {{- end }}
          {{- with .Values.configMapRef }}
          envFrom:
            - configMapRef: {name: {{ quote . }}}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /config}
            {{- if .Values.secretVolume }}
            - {name: credentials, mountPath: /credentials}
            {{- end }}
            {{- if .Values.storageClass }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        {{- with .Values.secretVolume }}
        - name: credentials
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if .Values.storageClass }}
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}}
        {{- end }}
