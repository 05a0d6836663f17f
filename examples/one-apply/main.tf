# What `cargo demo` applies: no sleeps, no depends_on, and no argument that rancher2 lacks.

resource "rancherapps_catalog" "this" {
  for_each = var.repositories

  cluster_id = var.cluster_id
  name       = each.key
  url        = each.value
}

resource "rancherapps_app" "web" {
  cluster_id    = var.cluster_id
  name          = "web"
  namespace     = "shop"
  repo_name     = "shop" # A literal, so Terraform may start this app before its catalog.
  chart_name    = "web"
  chart_version = "1.1.0"
  values        = yamlencode({ replicas = 2 })
}

resource "rancherapps_app" "widgets" {
  cluster_id = var.cluster_id
  name       = "widgets"
  namespace  = "widgets-system"
  repo_name  = rancherapps_catalog.this["platform"].name
  chart_name = "widgets" # The provider installs its CRD chart first.
}

resource "rancherapps_app" "status_page" {
  cluster_id = var.cluster_id
  name       = "status-page"
  namespace  = "tools"
  repo_name  = rancherapps_catalog.this["tools"].name
  chart_name = "web"
}

resource "rancherapps_app" "ingress" {
  cluster_id = var.cluster_id
  name       = "ingress"
  namespace  = "network"
  repo_name  = rancherapps_catalog.this["network"].name
  chart_name = "ingress"
}
