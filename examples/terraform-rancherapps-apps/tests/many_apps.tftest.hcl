# `terraform test` fails on an ephemeral variable that is left at its default.
variables {
  values_wo          = {}
  password_wo        = {}
  ssh_private_key_wo = {}
}

# More apps than the default -parallelism has slots, all on a catalog that does not exist yet.
run "fifteen_apps_on_one_new_catalog" {
  variables {
    apps = { for n in range(15) : "app${n}" => { repo_name = "stable", namespace = "shop", chart_name = "web" } }
  }

  assert {
    condition     = length([for app in output.apps : app if app.status == "deployed" && app.revision == 1]) == 15
    error_message = "Not every app was installed exactly once."
  }
}
