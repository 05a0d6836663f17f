{{- if not (.Capabilities.APIVersions.Has "networking.k8s.io/v1/IngressClass") }}
{{- fail "this chart needs networking.k8s.io/v1/IngressClass" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Release.Name }}
spec:
  controller: example.com/ingress
