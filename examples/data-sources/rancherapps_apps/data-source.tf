data "rancherapps_apps" "staging" {
  cluster_id = "c-m-abcdefgh"
}

output "out_of_date" {
  value = {
    for app in data.rancherapps_apps.staging.apps : app.id => "${app.resolved_version} -> ${app.latest_version}"
    if app.managed_by == null && app.latest_version != null && app.latest_version != app.resolved_version
  }
}
