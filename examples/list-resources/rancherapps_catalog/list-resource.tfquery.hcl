list "rancherapps_catalog" "staging" {
  provider = rancherapps

  config {
    cluster_id = "c-m-abcdefgh"
  }
}
