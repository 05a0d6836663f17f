resource "rancherapps_patch" "default_storage" {
  cluster_id = "c-m-abcdefgh"

  yaml = <<-EOT
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata:
      name: local-path
      annotations:
        storageclass.kubernetes.io/is-default-class: "true"
  EOT
}
