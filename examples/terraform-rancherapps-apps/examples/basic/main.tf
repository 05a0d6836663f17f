module "apps" {
  source = "../.."

  cluster_id = "local"

  catalogs = {
    jetstack = { url = "https://charts.jetstack.io" }
  }

  apps = {
    cert-manager = {
      repo_name = "jetstack"
      namespace = "cert-manager"
      values    = yamlencode({ crds = { enabled = true } })
    }
    rancher-backup = {
      repo_name = "rancher-charts"
      namespace = "cattle-resources-system"
    }
  }
}
