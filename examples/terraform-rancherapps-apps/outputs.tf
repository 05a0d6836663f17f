output "catalogs" {
  description = "The id of each catalog, by name."
  value       = { for name, catalog in rancherapps_catalog.this : name => catalog.id }
}

output "apps" {
  description = "Each app's release, by the app's key."
  value = {
    for key, app in rancherapps_app.this : key => {
      id          = app.id
      name        = app.release_name
      namespace   = app.release_namespace
      version     = app.resolved_version
      app_version = app.app_version
      revision    = app.revision
      status      = app.status
    }
  }
}
