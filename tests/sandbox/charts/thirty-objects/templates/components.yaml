{{- range $component := list "api" "cache" "queue" "web" "worker" }}
{{- $name := printf "%s-%s" $.Release.Name $component }}
{{- $labels := dict "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $component }}
{{- $metadata := toJson (dict "name" $name "labels" $labels) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ $metadata }}
data:
  settings: {{ repeat 100 "key = value\n" | quote }}
---
apiVersion: v1
kind: Secret
metadata: {{ $metadata }}
stringData:
  password: {{ sha256sum $name }}
---
apiVersion: v1
kind: Service
metadata: {{ $metadata }}
spec:
  clusterIP: None
  selector: {{ toJson $labels }}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: app
          image: example/{{ $component }}:1
          envFrom:
            - secretRef: {name: {{ $name }}}
          # The server stores this as `1`, so comparing a Deployment takes a dry run.
          resources:
            requests: {cpu: 1000m}
{{- end }}
