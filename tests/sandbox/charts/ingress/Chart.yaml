apiVersion: v2
name: ingress
description: A chart that renders only against a real, recent cluster
version: 1.0.0
kubeVersion: ">=1.21.0-0"
