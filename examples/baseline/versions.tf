terraform {
  required_version = ">= 1.11"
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
