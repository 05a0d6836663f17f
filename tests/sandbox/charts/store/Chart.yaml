apiVersion: v2
name: store
description: A database, with a claim and the generated password that opens it
version: 1.0.0
