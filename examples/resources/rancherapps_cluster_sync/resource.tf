resource "rancherapps_cluster_sync" "staging" {
  cluster_id       = "c-m-abcdefgh"
  wait_fleet_agent = true
  min_ready_nodes  = 3
}
