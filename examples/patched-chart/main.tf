variable "cluster_id" {
  description = "The id of the cluster in Rancher."
  type        = string
}

resource "rancherapps_app" "web" {
  cluster_id = var.cluster_id
  name       = "web"
  namespace  = "shop"
  repo_name  = "stable"
  chart_name = "web"
  values     = yamlencode({ deployment = true })

  # The chart has no value for this field.
  patches = [{
    kind  = "Deployment"
    name  = "web"
    patch = yamlencode({ spec = { template = { spec = { enableServiceLinks = false } } } })
  }]
}
