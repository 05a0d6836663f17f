locals {
  common = <<-YAML
    controller:
      replicaCount: 1
      admissionWebhooks: { enabled: true }
  YAML
}

# The result keeps admissionWebhooks, which merge() would drop.
resource "rancherapps_app" "ingress" {
  cluster_id = "c-m-abcdefgh"
  name       = "ingress-nginx"
  namespace  = "ingress-nginx"
  repo_name  = "ingress-nginx"
  chart_name = "ingress-nginx"

  values = provider::rancherapps::merge_values(
    local.common,
    yamlencode({ controller = { replicaCount = 5 } }),
  )
}
