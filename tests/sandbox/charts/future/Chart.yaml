apiVersion: v2
name: future
description: A chart for a Kubernetes that does not exist yet
version: 1.0.0
annotations:
  catalog.cattle.io/kube-version: ">= 1.99.0-0"
