apiVersion: v2
name: cluster-facts
description: Tells the shop's programs which cluster they run on.
version: 0.1.0
