apiVersion: v2
name: widgets-crd
description: The Widget CRD
version: 1.0.0
annotations:
  catalog.cattle.io/certified: rancher
  catalog.cattle.io/hidden: "true"
  catalog.cattle.io/namespace: widgets-system
  catalog.cattle.io/release-name: widgets-crd
