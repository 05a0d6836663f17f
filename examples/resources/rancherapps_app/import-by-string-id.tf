import {
  to = rancherapps_app.monitoring
  id = "c-m-abcdefgh.cattle-monitoring-system/rancher-monitoring"
}
