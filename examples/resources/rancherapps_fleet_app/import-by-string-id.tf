import {
  to = rancherapps_fleet_app.podinfo
  id = "fleet-default/podinfo"
}
