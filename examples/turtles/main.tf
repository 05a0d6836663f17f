# Rancher Turtles on a Rancher (2.7 to 2.12) that may still be starting. From 2.13, Rancher installs Turtles itself.

terraform {
  required_version = ">= 1.8"
  required_providers {
    rancherapps = {
      source  = "rancherapps/rancherapps"
      version = ">= 0.3.0"
    }
  }
}

variable "repository" {
  description = "The chart repository that holds rancher-turtles."
  type        = string
  default     = "https://rancher.github.io/turtles"
}

variable "chart_version" {
  description = "The version of rancher-turtles."
  type        = string
  default     = "~0.24"
}

resource "rancherapps_catalog" "turtles" {
  cluster_id = "local"
  name       = "turtles"
  url        = var.repository
}

# The chart's pre-install hook turns the feature embedded-cluster-api off, which restarts Rancher in mid-install.
# The provider waits that out, so the flag needs no resource of its own.
resource "rancherapps_app" "turtles" {
  cluster_id    = rancherapps_catalog.turtles.cluster_id
  repo_name     = rancherapps_catalog.turtles.name
  name          = "rancher-turtles"
  namespace     = "rancher-turtles-system"
  chart_name    = "rancher-turtles"
  chart_version = var.chart_version

  wait_for {
    api_resources = ["management.cattle.io/v3/Feature"]
  }
}
