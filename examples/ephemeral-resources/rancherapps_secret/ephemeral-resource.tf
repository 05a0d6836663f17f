ephemeral "rancherapps_secret" "database" {
  cluster_id = "c-m-abcdefgh"
  namespace  = "database"
  name       = "orders-app"
  until_keys = ["password"]
}

resource "rancherapps_app" "shop" {
  cluster_id        = "c-m-ijklmnop"
  name              = "shop"
  namespace         = "shop"
  repo_name         = "stable"
  chart_name        = "shop"
  values_wo         = yamlencode({ password = ephemeral.rancherapps_secret.database.data.password })
  values_wo_version = 1
}
