resource "rancherapps_fleet_app" "podinfo" {
  name          = "podinfo"
  repo_url      = "https://stefanprodan.github.io/podinfo"
  chart_name    = "podinfo"
  chart_version = "6.12.0"
  namespace     = "podinfo"
  values        = yamlencode({ replicaCount = 2 })

  targets = [
    { cluster_labels = { env = "prod" } },
    { cluster_id = "c-m-abcdefgh" },
  ]
}
