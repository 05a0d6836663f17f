apiVersion: v2
name: thirty-objects
version: 1.0.0
description: Five components of six objects each, labelled as `helm create` labels them. For the benchmark.
