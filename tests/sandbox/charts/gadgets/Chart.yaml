apiVersion: v2
name: gadgets
description: An uncertified chart with the same companion as widgets
version: 1.0.0
annotations:
  catalog.cattle.io/auto-install: widgets-crd=match
