data "rancherapps_objects" "workers" {
  cluster_id       = "c-m-abcdefgh"
  api_version      = "v1"
  kind             = "Node"
  labels           = { "node-role.kubernetes.io/worker" = "true" }
  min_count        = 3
  until_conditions = { Ready = "True" }
}

output "workers" {
  value = [for node in data.rancherapps_objects.workers.objects : node.metadata.name]
}
