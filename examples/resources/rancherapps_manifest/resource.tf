variable "dns_token" {
  description = "The API token with which cert-manager answers DNS challenges."
  type        = string
  ephemeral   = true
}

resource "rancherapps_manifest" "issuer" {
  cluster_id = "c-m-abcdefgh"
  namespace  = "cert-manager"

  yaml = <<-EOT
    apiVersion: cert-manager.io/v1
    kind: ClusterIssuer
    metadata:
      name: letsencrypt
    spec:
      acme:
        server: https://acme-v02.api.letsencrypt.org/directory
        privateKeySecretRef: { name: letsencrypt-account }
        solvers:
          - dns01:
              cloudflare:
                apiTokenSecretRef: { name: dns, key: token }
  EOT

  yaml_wo = yamlencode({
    apiVersion = "v1"
    kind       = "Secret"
    metadata   = { name = "dns" }
    stringData = { token = var.dns_token }
  })
  yaml_wo_version = 1

  wait_for {
    deployments = ["cert-manager/cert-manager-webhook"]
  }
}
