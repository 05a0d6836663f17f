import {
  to = rancherapps_feature.harvester
  id = "harvester"
}
