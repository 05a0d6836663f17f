//! `cargo sandbox`: keeps a stand-in Rancher running, and prints the variables that point a configuration at it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sandbox::{CLUSTER, Chart, Cli, Sandbox, Token, Version, tools};

const USAGE: &str = "usage: cargo sandbox [--rancher 2.6|2.9|2.15] [CHART_FOLDER_OR_ARCHIVE]...";

const SECOND_CLUSTER: &str = "c-m-edge";

fn main() -> Result<()> {
    let (mut version, mut charts) = (Version::V2_15, Vec::new());
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        if argument == "--rancher" {
            let wanted = format!("v{}.", arguments.next().context(USAGE)?);
            version = Version::ALL.into_iter().find(|version| version.tag().starts_with(&wanted)).context(USAGE)?;
        } else if argument == "--help" {
            println!("{USAGE}");
            return Ok(());
        } else {
            let path = Path::new(&argument);
            ensure!(path.is_file() || path.join("Chart.yaml").is_file(), "{argument} is not a chart\n{USAGE}");
            charts.push(Chart::load(path));
        }
    }
    let provider = sandbox::build_provider()?;
    eprintln!("Starting a stand-in for Rancher {}, with a real Kubernetes control plane and real Helm.", version.tag());
    let sandbox = Sandbox::start_with_pods(version);
    let repo = sandbox.repo("stable");
    charts.into_iter().for_each(|chart| repo.publish(chart));
    sandbox.create_catalog("stable", &repo.url());
    sandbox.start_fleet();
    sandbox.add_separate_fleet_cluster(SECOND_CLUSTER, "edge", "edge").bind_all_claims();

    // This provider comes from the build, and every other one from its registry.
    let workspace = sandbox.workspace(Cli::Tofu, provider);
    let ours = r#"["registry.terraform.io/rancherapps/*", "registry.opentofu.org/rancherapps/*"]"#;
    let mirror = format!("filesystem_mirror {{\n    path = {:?}\n    include = {ours}\n  }}", workspace.mirror_dir());
    let cli_config = workspace.dir().join("cli.tfrc");
    std::fs::write(
        &cli_config,
        format!("provider_installation {{\n  {mirror}\n  direct {{\n    exclude = {ours}\n  }}\n}}\n"),
    )?;

    eprintln!("\nPaste these lines into another shell:\n");
    for (name, value) in [
        ("RANCHER_URL", sandbox.url()),
        ("RANCHER_TOKEN_KEY", sandbox.token(Token::Admin)),
        ("RANCHER_CA_CERTS", sandbox.ca_pem()),
        ("TF_CLI_CONFIG_FILE", cli_config.display().to_string()),
        ("TF_VAR_cluster_id", CLUSTER.to_owned()),
        ("KUBECONFIG", sandbox.kubeconfig().display().to_string()),
    ] {
        println!("export {name}='{}'", value.trim_end().replace('\'', r"'\''"));
    }
    eprintln!(
        "\nThe cluster {CLUSTER} has the catalog `stable`, with the charts of tests/sandbox/charts and any that you named.\n\
         Its repository is {}. The stand-in downloads only from this machine, and no container runs.\n\
         Fleet can deploy to that cluster, and to {SECOND_CLUSTER}, which has the label env=edge and no pods.\n\
         If you have no Terraform or OpenTofu, use {}.\n\
         Press Ctrl-C to stop it and delete everything in it.",
        repo.url(),
        tools::cli(Cli::Tofu).display(),
    );
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(tokio::signal::ctrl_c())?)
}
