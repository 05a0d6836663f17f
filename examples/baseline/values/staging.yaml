replicas: 1
ingress:
  host: shop.staging.example.com
