//! From a release file or the `install` command to the README's example, in a folder outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use release_files::{NAME, Release};
use sandbox::{Chart, Cli, Version};

use crate::scene::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn run(binary: &Path, arguments: &[&str], home: &Path) -> Output {
    Command::new(binary).args(arguments).env_clear().env("HOME", home).output().unwrap()
}

/// With `url` in place of the address on the internet.
fn readme_example(url: &str) -> String {
    let (_, from_example) = include_str!("../../README.md").split_once("```hcl\n").unwrap();
    let (example, _) = from_example.split_once("```").unwrap();
    example.replace("https://stefanprodan.github.io/podinfo", url)
}

/// Applies under both CLIs, which find the provider only through what `home` holds.
fn applies_from(home: &Path) {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let repository = scene.repo("stable");
    repository.publish(Chart::new("web", "1.0.0").named("podinfo"));
    for cli in Cli::ALL {
        let tf = scene.workspace(cli, "absent");
        // With no configuration, the CLIs search the usual folders and would ask a registry for anything else.
        fs::write(home.join("empty.tfrc"), "").unwrap();
        tf.env("HOME", home.to_str().unwrap()).env("TF_CLI_CONFIG_FILE", home.join("empty.tfrc").to_str().unwrap());
        tf.write(readme_example(&repository.url())).apply().ok();
        let release = scene.release("podinfo", "podinfo").unwrap();
        assert!(release.status == "deployed" && release.values["replicaCount"] == 2, "{release:?}");
        tf.destroy().ok();
    }
}

/// `RELEASE_FILES` names the output of `cargo release-files`; without it, the test build is packed the same way.
#[test]
fn the_zip_works_from_a_filesystem_mirror() {
    let home = tempfile::tempdir().unwrap();
    let platform = release_files::platform(&format!(
        "{}-{}",
        std::env::consts::ARCH,
        std::env::consts::OS.replace("macos", "darwin")
    ))
    .unwrap();
    let folder = std::env::var_os("RELEASE_FILES").map(PathBuf::from).unwrap_or_else(|| {
        let release = Release { folder: home.path().join("dist"), version: VERSION.to_owned() };
        release.add(Path::new(PROVIDER), &platform).and_then(|()| release.seal(None)).unwrap();
        release.folder
    });
    let (zip, manifest) = (format!("{NAME}_{VERSION}_{platform}.zip"), format!("{NAME}_{VERSION}_manifest.json"));
    let sums = fs::read_to_string(folder.join(format!("{NAME}_{VERSION}_SHA256SUMS"))).unwrap();
    assert_eq!(sums.lines().map(|line| &line[66..]).collect::<Vec<_>>(), [&zip, &manifest]);
    assert!(fs::read_to_string(folder.join(manifest)).unwrap().contains(r#""protocol_versions":["6.0"]"#));
    for host in ["registry.terraform.io", "registry.opentofu.org"] {
        let mirror = home.path().join(".terraform.d/plugins").join(host).join("rancherapps/rancherapps");
        fs::create_dir_all(&mirror).and_then(|()| fs::copy(folder.join(&zip), mirror.join(&zip))).unwrap();
    }
    applies_from(home.path());
}

/// `INSTALLED_BINARY` names one that `cargo install` built; without it, the test build installs itself.
#[test]
fn the_install_command_is_all_it_takes() {
    let home = tempfile::tempdir().unwrap();
    let binary = std::env::var_os("INSTALLED_BINARY").map_or_else(|| PathBuf::from(PROVIDER), PathBuf::from);
    for _ in 0..2 {
        assert!(run(&binary, &["install"], home.path()).status.success());
    }
    applies_from(home.path());
}

#[test]
fn run_by_hand_it_says_what_it_is() {
    let says = |arguments: &[&str]| {
        let output = run(Path::new(PROVIDER), arguments, Path::new("/nonexistent"));
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(says(&["--version"]), (true, format!("{NAME} {VERSION}\n")));
    for (arguments, succeeds) in [(&[][..], false), (&["--help"], true), (&["install", "--bogus"], false)] {
        let (succeeded, text) = says(arguments);
        assert!(succeeded == succeeds && text.contains("A Terraform and OpenTofu provider"), "{arguments:?}: {text}");
    }
    let (succeeded, text) = says(&["install", "/dev/null/mirror"]);
    assert!(!succeeded && text.starts_with("Cannot write /dev/null/mirror/"), "{text}");
}
