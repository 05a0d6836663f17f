variable "environment" {
  description = "The cluster's name. The file of this name in values/ is the second layer of the app's values."
  type        = string
  default     = "staging"
}

variable "registry" {
  description = "Your private OCI registry, which has the app's chart. Only a registry without TLS needs plain_http."
  type        = object({ url = string, username = string, plain_http = optional(bool, false) })
}

variable "registry_password" {
  description = "The password or token for the registry."
  type        = string
  ephemeral   = true
}

variable "database_password" {
  description = "A secret value for the app."
  type        = string
  ephemeral   = true
}

variable "secrets_version" {
  description = "Increase this after you have changed one of the two passwords."
  type        = number
  default     = 1
}

variable "cert_manager_repository" {
  description = "The Helm repository that has cert-manager."
  type        = string
  default     = "https://charts.jetstack.io"
}
