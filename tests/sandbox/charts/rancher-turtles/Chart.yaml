apiVersion: v2
name: rancher-turtles
description: Like Rancher Turtles, restarts Rancher from its own pre-install hook
version: 1.0.0
