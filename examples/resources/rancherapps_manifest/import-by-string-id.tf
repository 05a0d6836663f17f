import {
  to = rancherapps_manifest.issuer
  id = "c-m-abcdefgh.cert-manager.io/v1/ClusterIssuer/letsencrypt,v1/Secret/cert-manager/dns"
}
