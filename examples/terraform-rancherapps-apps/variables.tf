variable "cluster_id" {
  description = "The cluster's id."
  type        = string
}

variable "catalogs" {
  description = "Catalogs to create, by name. Each takes the arguments of rancherapps_catalog."
  type = map(object({
    url                             = optional(string)
    git_repo                        = optional(string)
    git_branch                      = optional(string)
    ca_bundle                       = optional(string)
    enabled                         = optional(bool)
    insecure                        = optional(bool)
    insecure_plain_http             = optional(bool)
    refresh_interval                = optional(number)
    exponential_backoff_min_wait    = optional(number)
    exponential_backoff_max_wait    = optional(number)
    exponential_backoff_max_retries = optional(number)
    username                        = optional(string)
    ssh_known_hosts                 = optional(string)
    credentials_wo_version          = optional(number)
    secret_name                     = optional(string)
    secret_namespace                = optional(string)
    service_account                 = optional(string)
    service_account_namespace       = optional(string)
    labels                          = optional(map(string))
    annotations                     = optional(map(string))
    adopt_existing                  = optional(bool)
    timeouts = optional(object({
      create = optional(string)
      update = optional(string)
      delete = optional(string)
    }))
  }))
  default  = {}
  nullable = false
}

variable "apps" {
  description = <<-TEXT
    Apps to install. Each takes the arguments of rancherapps_app. `repo_name` is a key of `catalogs` or a catalog that
    already exists; `name` and `chart_name` default to the app's key.
  TEXT
  type = map(object({
    namespace                   = string
    repo_name                   = optional(string)
    name                        = optional(string)
    chart_name                  = optional(string)
    chart_version               = optional(string)
    chart_path                  = optional(string)
    post_renderer               = optional(list(string))
    skip_crds                   = optional(bool)
    local_helm                  = optional(bool)
    fail_after                  = optional(string)
    run_tests                   = optional(bool)
    restart_on                  = optional(map(string))
    project_id                  = optional(string)
    namespace_labels            = optional(map(string))
    namespace_annotations       = optional(map(string))
    description                 = optional(string)
    values                      = optional(string)
    values_wo_version           = optional(number)
    system_default_registry     = optional(string)
    inject_globals              = optional(bool)
    annotations                 = optional(map(string))
    wait                        = optional(bool)
    wait_for_objects            = optional(bool)
    atomic                      = optional(bool)
    cleanup_on_fail             = optional(bool)
    disable_hooks               = optional(bool)
    disable_open_api_validation = optional(bool)
    skip_schema_validation      = optional(bool)
    force_upgrade               = optional(bool)
    take_ownership              = optional(bool)
    adopt_existing              = optional(bool)
    deletion_policy             = optional(string)
    upgrade_crds                = optional(bool)
    delete_crd_charts           = optional(bool)
    force_destroy               = optional(bool)
    max_history                 = optional(number)
    repair_drift                = optional(bool)
    patches = optional(list(object({
      kind  = string
      name  = optional(string)
      patch = string
    })))
    drift_ignore = optional(list(object({
      kind  = string
      name  = optional(string)
      paths = optional(list(string))
    })))
    operation_tolerations = optional(list(object({
      key                = optional(string)
      operator           = optional(string)
      value              = optional(string)
      effect             = optional(string)
      toleration_seconds = optional(number)
    })))
    wait_for = optional(object({
      api_resources = optional(list(string))
      apps          = optional(list(string))
      deployments   = optional(list(string))
      features      = optional(map(bool))
    }))
    timeouts = optional(object({
      create = optional(string)
      update = optional(string)
      delete = optional(string)
    }))
  }))
  default  = {}
  nullable = false
}

variable "sensitive_values" {
  description = "Secret values as YAML, by the app's key. They are stored in the state."
  type        = map(string)
  default     = {}
  nullable    = false
  sensitive   = true

  validation {
    condition     = length(setsubtract(keys(var.sensitive_values), keys(var.apps))) == 0
    error_message = "Each key of sensitive_values must also be a key of apps. Correct the key, or remove its entry."
  }
}

variable "values_wo" {
  description = "Write-only values as YAML, by the app's key. Raise the app's `values_wo_version` to send a change."
  type        = map(string)
  default     = {}
  nullable    = false
  ephemeral   = true

  validation {
    condition     = length(setsubtract(keys(var.values_wo), keys(var.apps))) == 0
    error_message = "Each key of values_wo must also be a key of apps. Correct the key, or remove its entry."
  }
}

variable "password_wo" {
  description = "Write-only passwords, by the catalog's name. Raise the catalog's `credentials_wo_version` to send a change."
  type        = map(string)
  default     = {}
  nullable    = false
  ephemeral   = true

  validation {
    condition     = length(setsubtract(keys(var.password_wo), keys(var.catalogs))) == 0
    error_message = "Each key of password_wo must also be a key of catalogs. Correct the key, or remove its entry."
  }
}

variable "ssh_private_key_wo" {
  description = "Write-only SSH keys, by the catalog's name. Raise the catalog's `credentials_wo_version` to send a change."
  type        = map(string)
  default     = {}
  nullable    = false
  ephemeral   = true

  validation {
    condition     = length(setsubtract(keys(var.ssh_private_key_wo), keys(var.catalogs))) == 0
    error_message = "Each key of ssh_private_key_wo must also be a key of catalogs. Correct the key, or remove its entry."
  }
}
