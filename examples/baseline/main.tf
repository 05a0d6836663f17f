# Everything that a new cluster needs, in the apply that creates it: a safer default namespace, cert-manager, an issuer,
# an app from a private registry, and a chart from this folder. Nothing here needs a kubeconfig, and neither password
# enters the plan or the state.

# Kubernetes owns this namespace. A destroy only takes the label away again.
resource "rancherapps_patch" "default_namespace" {
  cluster_id = local.cluster_id

  yaml = <<-EOT
    apiVersion: v1
    kind: Namespace
    metadata:
      name: default
      labels:
        pod-security.kubernetes.io/enforce: restricted
  EOT
}

resource "rancherapps_catalog" "jetstack" {
  cluster_id = local.cluster_id
  name       = "jetstack"
  url        = var.cert_manager_repository
}

resource "rancherapps_app" "cert_manager" {
  cluster_id = rancherapps_catalog.jetstack.cluster_id
  repo_name  = rancherapps_catalog.jetstack.name
  chart_name = "cert-manager"
  name       = "cert-manager"
  namespace  = "cert-manager"

  # By default the chart leaves its CRDs behind when it is uninstalled.
  values = yamlencode({ crds = { enabled = true, keep = false } })
}

# This plans although the cluster and the kind do not exist yet.
resource "rancherapps_manifest" "issuer" {
  cluster_id = rancherapps_app.cert_manager.cluster_id

  yaml = <<-EOT
    apiVersion: cert-manager.io/v1
    kind: ClusterIssuer
    metadata:
      name: self-signed
    spec:
      selfSigned: {}
  EOT
}

resource "rancherapps_catalog" "internal" {
  cluster_id          = local.cluster_id
  name                = "internal"
  url                 = var.registry.url
  insecure_plain_http = var.registry.plain_http

  username               = var.registry.username
  password_wo            = var.registry_password
  credentials_wo_version = var.secrets_version
}

resource "rancherapps_app" "web" {
  cluster_id    = rancherapps_catalog.internal.cluster_id
  repo_name     = rancherapps_catalog.internal.name
  chart_name    = "web"
  chart_version = "1.1.0"
  name          = "web"
  namespace     = "shop"

  # Later layers win, as with `helm -f a -f b -f c`.
  values = provider::rancherapps::merge_values(
    file("${path.module}/values/common.yaml"),
    file("${path.module}/values/${var.environment}.yaml"),
    yamlencode({ ingress = { issuer = one(rancherapps_manifest.issuer.objects).name } }),
  )

  values_wo         = yamlencode({ database = { password = var.database_password } })
  values_wo_version = var.secrets_version
}

# The uid of this namespace identifies a cluster. It is read during the apply, when the cluster answers.
data "rancherapps_object" "kube_system" {
  cluster_id  = rancherapps_app.web.cluster_id
  api_version = "v1"
  kind        = "Namespace"
  name        = "kube-system"
}

# This needs Helm on the machine that runs Terraform.
resource "rancherapps_app" "cluster_facts" {
  cluster_id = rancherapps_app.web.cluster_id
  chart_path = "${path.module}/charts/cluster-facts"
  name       = "cluster-facts"
  namespace  = rancherapps_app.web.release_namespace

  values = yamlencode({
    environment = var.environment
    clusterUid  = data.rancherapps_object.kube_system.object.metadata.uid
  })
}
