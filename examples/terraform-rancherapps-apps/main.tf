resource "rancherapps_catalog" "this" {
  for_each = var.catalogs

  cluster_id                = var.cluster_id
  name                      = each.key
  url                       = each.value.url
  git_repo                  = each.value.git_repo
  git_branch                = each.value.git_branch
  ca_bundle                 = each.value.ca_bundle
  insecure                  = each.value.insecure
  insecure_plain_http       = each.value.insecure_plain_http
  refresh_interval          = each.value.refresh_interval
  secret_name               = each.value.secret_name
  secret_namespace          = each.value.secret_namespace
  service_account           = each.value.service_account
  service_account_namespace = each.value.service_account_namespace
  labels                    = each.value.labels
  annotations               = each.value.annotations
}

resource "rancherapps_app" "this" {
  for_each = var.apps

  # The reference puts every catalog before every app, so no app can hold a slot that its catalog needs.
  repo_name = try(rancherapps_catalog.this[each.value.repo_name].name, each.value.repo_name)

  cluster_id        = var.cluster_id
  namespace         = each.value.namespace
  name              = coalesce(each.value.name, each.key)
  chart_name        = coalesce(each.value.chart_name, each.key)
  chart_version     = each.value.chart_version
  project_id        = each.value.project_id
  values            = each.value.values
  sensitive_values  = lookup(var.sensitive_values, each.key, null)
  values_wo         = lookup(var.values_wo, each.key, null)
  values_wo_version = each.value.values_wo_version
  wait              = each.value.wait
  atomic            = each.value.atomic
  adopt_existing    = each.value.adopt_existing
  delete_crd_charts = each.value.delete_crd_charts
  force_destroy     = each.value.force_destroy
  max_history       = each.value.max_history

  dynamic "wait_for" {
    for_each = each.value.wait_for[*]
    content {
      api_resources = wait_for.value.api_resources
      apps          = wait_for.value.apps
      deployments   = wait_for.value.deployments
      features      = wait_for.value.features
    }
  }

  dynamic "timeouts" {
    for_each = each.value.timeouts[*]
    content {
      create = timeouts.value.create
      update = timeouts.value.update
      delete = timeouts.value.delete
    }
  }
}
