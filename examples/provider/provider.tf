terraform {
  required_version = ">= 1.8"
  required_providers {
    rancherapps = {
      source  = "rancherapps/rancherapps"
      version = ">= 0.3.0"
    }
  }
}

# The token comes from RANCHER_TOKEN_KEY.
provider "rancherapps" {
  api_url = "https://rancher.example.com"
}
