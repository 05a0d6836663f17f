import {
  to = rancherapps_cluster_sync.staging
  id = "c-m-abcdefgh"
}
