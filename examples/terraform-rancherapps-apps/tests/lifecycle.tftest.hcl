# `terraform test` fails on an ephemeral variable that is left at its default.
variables {
  values_wo          = {}
  password_wo        = {}
  ssh_private_key_wo = {}
}

run "install" {
  variables {
    apps = {
      web     = { repo_name = "stable", namespace = "shop", chart_version = "1.0", timeouts = { create = "5m" } }
      widgets = { repo_name = "stable", namespace = "shop", wait_for = { api_resources = ["apps/v1/Deployment"] } }
    }
    sensitive_values = { web = "password: module-test" }
  }

  assert {
    condition     = output.apps.web.version == "1.0.0" && strcontains(rancherapps_app.this["web"].deployment_values, "module-test")
    error_message = "web did not get its version and its secret."
  }

  assert {
    condition     = output.apps.widgets.namespace == "widgets-system"
    error_message = "The output does not show the namespace that the chart fixes."
  }
}

run "upgrade_one_and_remove_the_other" {
  variables {
    apps      = { web = { repo_name = "stable", namespace = "shop", chart_version = "1.1", values_wo_version = 1 } }
    values_wo = { web = "password: module-test-write-only" }
  }

  assert {
    condition     = keys(output.apps) == ["web"] && output.apps.web.revision == 2 && rancherapps_app.this["web"].notes == null
    error_message = "web was not upgraded in place with its write-only values."
  }
}

run "refuse_a_secret_for_no_app" {
  command = plan

  variables {
    apps      = { web = { repo_name = "stable", namespace = "shop", chart_version = "1.1", values_wo_version = 2 } }
    values_wo = { wbe = "password: module-test-write-only" }
  }

  expect_failures = [var.values_wo]
}
