resource "rancherapps_app" "monitoring" {
  cluster_id = "c-m-abcdefgh"
  repo_name  = "rancher-charts"
  chart_name = "rancher-monitoring" # Its CRD chart is installed first.
  name       = "rancher-monitoring"
  namespace  = "cattle-monitoring-system"
  atomic     = true

  values = yamlencode({
    prometheus = { prometheusSpec = { retention = "7d" } }
  })

  wait_for {
    deployments = ["cert-manager/cert-manager-webhook"]
  }

  timeouts {
    create = "45m"
  }
}
