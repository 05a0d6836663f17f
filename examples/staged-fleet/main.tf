# One chart on many clusters through Fleet, in three stages. A cluster's label `env` decides its stage.
#
# Each stage is a resource of its own. It ends only when all of its clusters run the new version and are healthy, and
# `depends_on` starts the next stage only then. A cluster that gets the label later receives the chart without an apply.

resource "rancherapps_fleet_app" "dev" {
  name    = "${var.chart.name}-dev"
  targets = [{ cluster_labels = { env = "dev" } }]

  repo_url      = var.chart.repository
  chart_name    = var.chart.name
  chart_version = var.chart.version
  release_name  = var.chart.name
  namespace     = var.chart.name
  values        = var.chart.values
}

resource "rancherapps_fleet_app" "staging" {
  name    = "${var.chart.name}-staging"
  targets = [{ cluster_labels = { env = "staging" } }]

  repo_url      = var.chart.repository
  chart_name    = var.chart.name
  chart_version = var.chart.version
  release_name  = var.chart.name
  namespace     = var.chart.name
  values        = var.chart.values

  depends_on = [rancherapps_fleet_app.dev]
}

resource "rancherapps_fleet_app" "prod" {
  name    = "${var.chart.name}-prod"
  targets = [{ cluster_labels = { env = "prod" } }]

  repo_url      = var.chart.repository
  chart_name    = var.chart.name
  chart_version = var.chart.version
  release_name  = var.chart.name
  namespace     = var.chart.name
  values        = var.chart.values

  depends_on = [rancherapps_fleet_app.dev, rancherapps_fleet_app.staging]
}
