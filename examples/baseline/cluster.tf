# rancher2 creates the cluster. Both providers read RANCHER_URL and RANCHER_TOKEN_KEY.

resource "rancher2_cluster_v2" "this" {
  name               = var.environment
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

variable "kubernetes_version" {
  description = "An RKE2 version that your Rancher offers, such as v1.30.4+rke2r1."
  type        = string
}

variable "machine_config" {
  description = "The kind and name of an existing rancher2_machine_config_v2, and the cloud credential for it."
  type        = object({ kind = string, name = string, cloud_credential = string })
}

locals {
  cluster_id = rancher2_cluster_v2.this.cluster_v1_id
}
