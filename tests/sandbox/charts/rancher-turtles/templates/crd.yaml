apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capiproviders.turtles-capi.cattle.io
spec:
  group: turtles-capi.cattle.io
  scope: Namespaced
  names:
    kind: CAPIProvider
    plural: capiproviders
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
