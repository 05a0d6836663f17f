apiVersion: v2
name: settings
description: The settings of the shop.
version: 0.1.0
