list "rancherapps_app" "staging" {
  provider = rancherapps

  config {
    cluster_id = "c-m-abcdefgh"
  }
}
