apiVersion: v2
name: needs-widgets
description: A chart that requires a kind which it does not bring
version: 1.0.0
annotations:
  catalog.cattle.io/requires-gvr: example.com.widget/v1
