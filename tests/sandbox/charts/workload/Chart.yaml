apiVersion: v2
name: workload
description: A workload whose values choose what goes wrong with its pods
version: 1.0.0
