data "rancherapps_cluster" "staging" {
  name = "staging"
}

output "has_gateway_api" {
  value = contains(data.rancherapps_cluster.staging.api_versions, "gateway.networking.k8s.io/v1")
}
