replicas: 3
ingress:
  enabled: true
  host: shop.example.com
database:
  user: shop
