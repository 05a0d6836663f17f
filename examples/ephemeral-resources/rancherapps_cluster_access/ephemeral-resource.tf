# Pass `host`, `token` and `cluster_ca_certificate` to the kubernetes or the helm provider.
ephemeral "rancherapps_cluster_access" "prod" {
  cluster_id = "c-m-abcdefgh"
  timeout    = "20m"
}
