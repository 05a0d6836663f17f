# rancher2 creates the cluster, and rancherapps fills it in the same apply. Both read RANCHER_URL and RANCHER_TOKEN_KEY.

terraform {
  required_version = ">= 1.8"
  required_providers {
    rancher2 = {
      source  = "rancher/rancher2"
      version = ">= 4.0"
    }
    rancherapps = {
      source  = "rancherapps/rancherapps"
      version = ">= 0.3.0"
    }
  }
}

variable "kubernetes_version" {
  description = "An RKE2 version that your Rancher offers, such as v1.30.4+rke2r1."
  type        = string
}

variable "machine_config" {
  description = "The kind and name of an existing rancher2_machine_config_v2, and the cloud credential for it."
  type        = object({ kind = string, name = string, cloud_credential = string })
}

variable "chart" {
  description = "The chart to install."
  type        = object({ repository = string, name = string, values = string })
  default     = { repository = "https://charts.jetstack.io", name = "cert-manager", values = "crds: { enabled: true }" }
}

resource "rancher2_cluster_v2" "this" {
  name               = "staging"
  kubernetes_version = var.kubernetes_version

  rke_config {
    machine_pools {
      name                         = "all"
      quantity                     = 1
      control_plane_role           = true
      etcd_role                    = true
      worker_role                  = true
      cloud_credential_secret_name = var.machine_config.cloud_credential

      machine_config {
        kind = var.machine_config.kind
        name = var.machine_config.name
      }
    }
  }
}

# Catalogs and apps wait for the agent by themselves. This also waits for the nodes, and gives the project ids.
resource "rancherapps_cluster_sync" "this" {
  cluster_id      = rancher2_cluster_v2.this.cluster_v1_id
  min_ready_nodes = 1
}

resource "rancherapps_catalog" "this" {
  cluster_id = rancherapps_cluster_sync.this.id
  name       = var.chart.name
  url        = var.chart.repository
}

resource "rancherapps_app" "this" {
  cluster_id = rancherapps_catalog.this.cluster_id
  repo_name  = rancherapps_catalog.this.name
  project_id = rancherapps_cluster_sync.this.system_project_id
  name       = var.chart.name
  namespace  = var.chart.name
  chart_name = var.chart.name
  values     = var.chart.values
}
