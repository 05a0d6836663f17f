apiVersion: v2
name: web
description: A ConfigMap of its values, with switches for hooks, workloads and failures
version: 1.0.0
