#!/bin/sh
terraform import rancherapps_manifest.issuer c-m-abcdefgh.cert-manager.io/v1/ClusterIssuer/letsencrypt,v1/Secret/cert-manager/dns
