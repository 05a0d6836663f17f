resource "rancherapps_catalog" "jetstack" {
  cluster_id = "c-m-abcdefgh"
  name       = "jetstack"
  url        = "https://charts.jetstack.io"
}

resource "rancherapps_catalog" "internal" {
  cluster_id       = "c-m-abcdefgh"
  name             = "internal"
  git_repo         = "https://git.example.com/platform/charts.git"
  git_branch       = "main"
  secret_name      = "git-reader"
  secret_namespace = "cattle-system"
}
