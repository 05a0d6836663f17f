resource "rancherapps_fleet_repo" "baseline" {
  name         = "baseline"
  git_repo     = "https://git.example.com/platform/baseline.git"
  git_revision = "v1.4.0"
  paths        = ["monitoring", "policies"]
  targets      = [{ cluster_labels = { env = "prod" } }]

  extra_spec = yamlencode({ correctDrift = { enabled = true } })
}
