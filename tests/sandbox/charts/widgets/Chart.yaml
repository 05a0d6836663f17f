apiVersion: v2
name: widgets
description: A certified chart with a fixed name and namespace, and a companion CRD chart
version: 1.0.0
annotations:
  catalog.cattle.io/auto-install: widgets-crd=match
  catalog.cattle.io/certified: rancher
  catalog.cattle.io/namespace: widgets-system
  catalog.cattle.io/provides-gvr: example.com.widget/v1
  catalog.cattle.io/release-name: widgets
