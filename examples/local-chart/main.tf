variable "cluster_id" {
  description = "The id of the cluster in Rancher."
  type        = string
}

# A change to any file of the chart is a change in the plan.
resource "rancherapps_app" "settings" {
  cluster_id = var.cluster_id
  name       = "settings"
  namespace  = "shop"
  chart_path = "${path.module}/chart"
  values     = yamlencode({ currency = "EUR" })
}
