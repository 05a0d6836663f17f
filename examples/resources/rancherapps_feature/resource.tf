resource "rancherapps_feature" "harvester" {
  name  = "harvester"
  value = false
}
