terraform {
  required_version = ">= 1.8"
  required_providers {
    rancherapps = {
      source  = "rancherapps/rancherapps"
      version = ">= 0.3.0"
    }
  }
}
