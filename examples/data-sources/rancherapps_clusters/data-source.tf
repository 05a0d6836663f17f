data "rancherapps_clusters" "production" {
  labels = { env = "prod" }
}

resource "rancherapps_catalog" "jetstack" {
  for_each = data.rancherapps_clusters.production.ids

  cluster_id = each.key
  name       = "jetstack"
  url        = "https://charts.jetstack.io"
}
