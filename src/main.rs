use std::path::PathBuf;
use std::process::ExitCode;

use rancherapps::process::{relay, supervisor};
use rancherapps::{mirror, plugin, provider};
use tokio_util::sync::CancellationToken;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const HELP: &str = "\
A Terraform and OpenTofu provider for Rancher catalogs and apps. Those programs start it themselves.

Usage: terraform-provider-rancherapps COMMAND

  install [FOLDER]  Copy this binary into a plugin mirror, by default the one that both programs read
  --version         Print the version
  --help            Print this text";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let command = arguments.first().map(|command| command.to_string_lossy());
    let outcome = match (command.as_deref(), arguments.get(1..).unwrap_or_default()) {
        (None, _) if plugin::started_by_cli() => serve(),
        (None, _) => std::env::var(relay::VARIABLE).map_or(Err(HELP.into()), |to| silent(relay::pass_on(&to))),
        (Some(supervisor::SUPERVISE), []) => silent(rancherapps::supervise_helm()),
        (Some(supervisor::TIE), [program, arguments @ ..]) => silent(supervisor::become_tied(program, arguments)),
        (Some("--version" | "-V" | "version"), []) => Ok(Some(format!("{NAME} {VERSION}"))),
        (Some("--help" | "-h" | "help"), _) => Ok(Some(HELP.to_owned())),
        (Some("install"), [flag]) if flag == "--help" || flag == "-h" => Ok(Some(HELP.to_owned())),
        (Some("install"), []) => install(None),
        (Some("install"), [folder]) if !folder.to_string_lossy().starts_with('-') => install(Some(folder.into())),
        _ => Err(format!("Unknown arguments: {arguments:?}\n\n{HELP}").into()),
    };
    match outcome {
        Ok(message) => {
            message.inspect(|message| println!("{message}"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// What to print on success.
type Outcome = Result<Option<String>, Box<dyn std::error::Error>>;

fn silent(result: std::io::Result<()>) -> Outcome {
    Ok(result.map(|()| None)?)
}

fn serve() -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let stop = CancellationToken::new();
    let served = runtime.block_on(plugin::serve(provider::plugin(stop.clone()), stop));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    served?;
    Ok(None)
}

fn install(folder: Option<PathBuf>) -> Outcome {
    let copies = mirror::install(folder)?;
    let list: String = copies.iter().map(|copy| format!("  {}\n", copy.display())).collect();
    Ok(Some(format!(
        "Installed {NAME} {VERSION}:\n{list}Require it with source = \"rancherapps/rancherapps\" and run `init`."
    )))
}
