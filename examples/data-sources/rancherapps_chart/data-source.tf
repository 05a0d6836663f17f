data "rancherapps_chart" "longhorn" {
  cluster_id    = "c-m-abcdefgh"
  repo_name     = "rancher-charts"
  chart_name    = "longhorn"
  chart_version = "~104.2"
}

output "newest_that_fits" {
  value = data.rancherapps_chart.longhorn.resolved_version
}
