# Pass `host`, `token`, `cluster_ca_certificate` and `insecure` to the kubernetes or the helm provider.
ephemeral "rancherapps_cluster_access" "prod" {
  cluster_id = "c-m-abcdefgh"
  timeout    = "20m"
}
