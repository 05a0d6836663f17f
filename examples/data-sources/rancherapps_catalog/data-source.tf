data "rancherapps_catalog" "built_in" {
  cluster_id = "local"
  name       = "rancher-charts"
}

output "branch" {
  value = data.rancherapps_catalog.built_in.git_branch
}
