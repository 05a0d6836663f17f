{{- range $kind := list "Cluster" "Machine" "MachineSet" "MachineDeployment" }}
{{- $plural := printf "%ss" (lower $kind) }}
{{- /* Helm never deletes a hook's CRD, so creating it a second time would fail. */}}
{{- if not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (printf "%s.cluster.x-k8s.io" $plural)) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.cluster.x-k8s.io
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "0"
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: {{ $kind }}
    plural: {{ $plural }}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
{{- end }}
{{- end }}
---
apiVersion: management.cattle.io/v3
kind: Feature
metadata:
  name: embedded-cluster-api
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "1"
spec:
  value: false
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-cleanup
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "2"
    sandbox/seconds: "4"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example/hook
