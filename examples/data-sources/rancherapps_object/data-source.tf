data "rancherapps_object" "ingress" {
  cluster_id   = "c-m-abcdefgh"
  api_version  = "v1"
  kind         = "Service"
  namespace    = "ingress-nginx"
  name         = "ingress-nginx-controller"
  until_fields = ["/status/loadBalancer/ingress/0/ip"]
  timeout      = "10m"
}

output "address" {
  value = data.rancherapps_object.ingress.object.status.loadBalancer.ingress[0].ip
}
