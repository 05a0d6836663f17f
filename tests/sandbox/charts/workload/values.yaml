# Every object has the release's name, and the main container is called `app`.

# Deployment, StatefulSet or DaemonSet.
kind: Deployment
# null leaves the field out.
replicas: 1
# The image decides what the container does; `Sandbox::start_with_pods` lists the names.
image: sandbox/run
# Adds the init container `init` with this image.
initImage: ""
# What the containers print.
log: ""
resources: {}
nodeSelector: {}
securityContext: {}
# Adds a readiness probe. It fails with the image sandbox/unready.
probe: false

# The content of the ConfigMap, and of a Secret if it is not empty.
config:
  greeting: hello
secret: {}

# Objects that the pod needs and the chart does not bring: a Secret with the key `password` for a variable, a Secret
# for a volume, and a ConfigMap for `envFrom`.
secretRef: ""
secretVolume: ""
configMapRef: ""

# Mounts a PersistentVolumeClaim of this storage class. Only `standard` is ever bound.
storageClass: ""

# Adds a Service of this type. A LoadBalancer gets no address while `loadBalancerReady` is false.
service: ""
loadBalancerReady: true

# {minReplicas: N, maxReplicas: N} adds a HorizontalPodAutoscaler, which scales into that range.
autoscaler: {}

# {EVENT: {image, log, seconds, hold, deletePolicy, outputPolicy}} adds the Job RELEASE-EVENT to a hook event. The
# image defaults to sandbox/exit. The Job takes `seconds`, or runs until `Sandbox::release_hold` is called with `hold`.
hooks: {}
# The same fields add the Job RELEASE-job, which is no hook.
job: null

# {apiVersion, kind, spec} adds a custom resource, whose kind must be served already.
customResource: {}
# Whole objects to add as they are.
extraObjects: []
