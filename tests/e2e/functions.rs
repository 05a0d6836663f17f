//! `merge_values` under the CLIs. `tests/helm_layers.rs` compares its results with Helm's.

use sandbox::{Cli, Workspace};

use crate::scene::PROVIDER;

const LAYERS: &str = r#"
resource "terraform_data" "late" { input = "a: {late: true}" }
output "merged" {
  value = provider::rancherapps::merge_values("a: {b: 1, c: [1]}", null, "", "a: {c: [2], d: ~}", terraform_data.late.output)
}
output "nothing" { value = provider::rancherapps::merge_values([]...) }
"#;

const BROKEN: &str = r#"
variable "secret" { sensitive = true }
output "merged" {
  value     = provider::rancherapps::merge_values("a: 1", "", var.secret)
  sensitive = true
}
"#;

#[test]
fn merge_values_needs_no_server_and_its_errors_quote_no_value() {
    for cli in Cli::ALL {
        let tf = Workspace::new(cli, PROVIDER);
        tf.write(LAYERS).apply().ok();
        assert_eq!(tf.output("merged"), "a:\n  b: 1\n  c:\n    - 2\n  d: null\n  late: true\n");
        assert_eq!(tf.output("nothing"), "{}\n");

        tf.env("TF_VAR_secret", "user: a\npassword: *hunter2\n");
        tf.write(BROKEN).plan().fails_with(&["argument 3, line 2, column 11"]).never_says(&["hunter2"]);
    }
}
