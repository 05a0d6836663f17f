resource "rancherapps_catalog" "this" {
  for_each = var.catalogs

  cluster_id         = var.cluster_id
  name               = each.key
  password_wo        = lookup(var.password_wo, each.key, null)
  ssh_private_key_wo = lookup(var.ssh_private_key_wo, each.key, null)

  url                             = each.value.url
  git_repo                        = each.value.git_repo
  git_branch                      = each.value.git_branch
  ca_bundle                       = each.value.ca_bundle
  enabled                         = each.value.enabled
  insecure                        = each.value.insecure
  insecure_plain_http             = each.value.insecure_plain_http
  refresh_interval                = each.value.refresh_interval
  exponential_backoff_min_wait    = each.value.exponential_backoff_min_wait
  exponential_backoff_max_wait    = each.value.exponential_backoff_max_wait
  exponential_backoff_max_retries = each.value.exponential_backoff_max_retries
  username                        = each.value.username
  ssh_known_hosts                 = each.value.ssh_known_hosts
  credentials_wo_version          = each.value.credentials_wo_version
  secret_name                     = each.value.secret_name
  secret_namespace                = each.value.secret_namespace
  service_account                 = each.value.service_account
  service_account_namespace       = each.value.service_account_namespace
  labels                          = each.value.labels
  annotations                     = each.value.annotations
  adopt_existing                  = each.value.adopt_existing

  dynamic "timeouts" {
    for_each = each.value.timeouts[*]
    content {
      create = timeouts.value.create
      update = timeouts.value.update
      delete = timeouts.value.delete
    }
  }
}

resource "rancherapps_app" "this" {
  for_each = var.apps

  # The reference puts every catalog before every app, so waiting apps cannot keep a catalog from starting.
  repo_name = try(rancherapps_catalog.this[each.value.repo_name].name, each.value.repo_name)

  cluster_id       = var.cluster_id
  namespace        = each.value.namespace
  name             = coalesce(each.value.name, each.key)
  chart_name       = each.value.chart_path == null ? coalesce(each.value.chart_name, each.key) : each.value.chart_name
  sensitive_values = lookup(var.sensitive_values, each.key, null)
  values_wo        = lookup(var.values_wo, each.key, null)

  chart_version               = each.value.chart_version
  chart_path                  = each.value.chart_path
  patches                     = each.value.patches
  post_renderer               = each.value.post_renderer
  skip_crds                   = each.value.skip_crds
  local_helm                  = each.value.local_helm
  fail_after                  = each.value.fail_after
  run_tests                   = each.value.run_tests
  restart_on                  = each.value.restart_on
  project_id                  = each.value.project_id
  namespace_labels            = each.value.namespace_labels
  namespace_annotations       = each.value.namespace_annotations
  description                 = each.value.description
  values                      = each.value.values
  values_wo_version           = each.value.values_wo_version
  system_default_registry     = each.value.system_default_registry
  inject_globals              = each.value.inject_globals
  annotations                 = each.value.annotations
  wait                        = each.value.wait
  wait_for_objects            = each.value.wait_for_objects
  atomic                      = each.value.atomic
  cleanup_on_fail             = each.value.cleanup_on_fail
  disable_hooks               = each.value.disable_hooks
  disable_open_api_validation = each.value.disable_open_api_validation
  skip_schema_validation      = each.value.skip_schema_validation
  force_upgrade               = each.value.force_upgrade
  take_ownership              = each.value.take_ownership
  adopt_existing              = each.value.adopt_existing
  deletion_policy             = each.value.deletion_policy
  upgrade_crds                = each.value.upgrade_crds
  delete_crd_charts           = each.value.delete_crd_charts
  force_destroy               = each.value.force_destroy
  max_history                 = each.value.max_history
  repair_drift                = each.value.repair_drift
  drift_ignore                = each.value.drift_ignore
  operation_tolerations       = each.value.operation_tolerations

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
