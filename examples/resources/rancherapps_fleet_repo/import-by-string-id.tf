import {
  to = rancherapps_fleet_repo.baseline
  id = "fleet-default/baseline"
}
