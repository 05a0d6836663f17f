# One chart on many clusters, in three stages. A cluster's label `env` decides its stage.
#
# Terraform applies the instances of one `for_each` in any order, and goes on when one fails. So each stage is a
# resource of its own, and `depends_on` starts it only when every cluster of the earlier stages has succeeded.

data "rancherapps_clusters" "stage" {
  for_each = toset(["dev", "staging", "prod"])

  labels = { env = each.key }
}

# Adding a catalog changes no workload, so all stages get it at once.
resource "rancherapps_catalog" "charts" {
  for_each = setunion([for stage in data.rancherapps_clusters.stage : stage.ids]...)

  cluster_id = each.key
  name       = var.chart.name
  url        = var.chart.repository
}

resource "rancherapps_app" "dev" {
  for_each = data.rancherapps_clusters.stage["dev"].ids

  cluster_id    = each.key
  repo_name     = rancherapps_catalog.charts[each.key].name
  name          = var.chart.name
  namespace     = var.chart.name
  chart_name    = var.chart.name
  chart_version = var.chart.version
  values        = var.chart.values
}

resource "rancherapps_app" "staging" {
  for_each = data.rancherapps_clusters.stage["staging"].ids

  cluster_id    = each.key
  repo_name     = rancherapps_catalog.charts[each.key].name
  name          = var.chart.name
  namespace     = var.chart.name
  chart_name    = var.chart.name
  chart_version = var.chart.version
  values        = var.chart.values

  depends_on = [rancherapps_app.dev]
}

resource "rancherapps_app" "prod" {
  for_each = data.rancherapps_clusters.stage["prod"].ids

  cluster_id    = each.key
  repo_name     = rancherapps_catalog.charts[each.key].name
  name          = var.chart.name
  namespace     = var.chart.name
  chart_name    = var.chart.name
  chart_version = var.chart.version
  values        = var.chart.values

  depends_on = [rancherapps_app.dev, rancherapps_app.staging]
}
