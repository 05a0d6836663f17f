data "rancherapps_app" "fleet" {
  cluster_id = "local"
  namespace  = "cattle-fleet-system"
  name       = "fleet"
}

output "fleet_version" {
  value = data.rancherapps_app.fleet.app_version
}
