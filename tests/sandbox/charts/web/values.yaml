replicas: 1
greeting: hello
image:
  repository: example/web
  tag: stable

# Switches, all off by default:
#   deployment: true          adds a Deployment; with `ready: false` it never becomes ready
#   hooks: {EVENT: {outcome: pass|fail, seconds: N, hold: NAME}}   adds a Job to a hook event
#   hooks: {EVENT: {outcome: fail, log: TEXT}}                     Helm 4 prints TEXT; this adds a node
#   hookObject: {EVENT: {apiVersion, kind}}                        creates an object in a hook
#   object: {apiVersion, kind}                                     adds an object to the manifest
#   fail: TEXT                fails to render, quoting TEXT and `password`
#   webhook: true             sends the ConfigMap through the sandbox's admission webhook
