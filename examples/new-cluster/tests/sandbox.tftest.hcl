# The sandbox cannot provision machines, so rancher2 is mocked to return the id of the sandbox's cluster.
mock_provider "rancher2" {
  mock_resource "rancher2_cluster_v2" {
    defaults = { cluster_v1_id = "c-m-sandbox1" }
  }
}

variables {
  kubernetes_version = "v1.30.4+rke2r1"
  machine_config     = { kind = "Amazonec2Config", name = "small", cloud_credential = "cattle-global-data:cc-abcde" }
}

run "one_apply" {
  assert {
    condition     = rancherapps_app.this.status == "deployed" && rancherapps_cluster_sync.this.ready_nodes == 1
    error_message = "The app is not deployed on a ready cluster."
  }
}
