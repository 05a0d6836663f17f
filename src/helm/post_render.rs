//! What happens to the objects that Helm has rendered: first `patches`, and then the user's program.

use std::time::Duration;

use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::log;
use super::manifest::{self, ManifestError, RELEASE_LIMITS};
use super::object_patch::ObjectPatch;
use crate::object::{Declared, ObjectRef};
use crate::{process, redact};

/// How many objects an error names.
const MAX_NAMED: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Entry {number} of `patches` matches no object. Check its `kind` and its `name`. Hooks and the `crds/` folder \
         cannot be patched. The chart has: {}.",
        offered.join(", ")
    )]
    NoMatch { number: usize, offered: Vec<String> },
    #[error("Entry {number} of `patches` does not fit {object}: {error}.")]
    Misfit { number: usize, object: Box<ObjectRef>, error: super::object_patch::Misfit },
    #[error("The program of `post_renderer` has failed: {0}")]
    Program(String),
    #[error(
        "The program of `post_renderer` printed no object, which would delete all. It must print the objects that it reads."
    )]
    NoOutput,
    #[error(
        "The output of the program of `post_renderer` cannot be read: {0}. It must print only objects, and write any \
         other text to its standard error."
    )]
    BadOutput(ManifestError),
    #[error("The objects cannot be read before or after `patches`: {0}.")]
    Manifest(#[from] ManifestError),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PostRender {
    pub patches: Vec<ObjectPatch>,
    /// A program and its arguments, or nothing.
    pub program: Vec<String>,
}

impl PostRender {
    pub fn is_empty(&self) -> bool {
        self.patches.is_empty() && self.program.is_empty()
    }

    /// `None` if there is nothing to do.
    pub fn digest(&self) -> Option<String> {
        (!self.is_empty()).then(|| format!("{:x}", Sha256::digest(serde_json::json!(self).to_string())))
    }

    /// Hooks stay as they are, since only Helm 4 passes them.
    pub async fn apply(&self, rendered: &str, time_limit: Duration) -> Result<String, Error> {
        if self.is_empty() {
            return Ok(rendered.to_owned());
        }
        let (hooks, objects) = manifest::split(rendered, Declared::is_hook)?;
        let mut text = self.patched(&objects)?;
        if let Some((program, arguments)) = self.program.split_first() {
            text = run(Command::new(program).args(arguments), &text, time_limit).await?;
            if manifest::read(&text, RELEASE_LIMITS).map_err(Error::BadOutput)?.is_empty() {
                return Err(Error::NoOutput);
            }
        }
        let line_break = if text.ends_with('\n') { "" } else { "\n" };
        Ok(format!("{text}{line_break}{hooks}"))
    }

    fn patched(&self, text: &str) -> Result<String, Error> {
        let mut text = text.to_owned();
        for (patch, number) in self.patches.iter().zip(1..) {
            let (mut has_matched, mut misfit) = (false, None);
            let next = manifest::rewrite(&text, |mut object| {
                if patch.matches(&object.reference) {
                    has_matched = true;
                    if let Err(error) = patch.apply_to(&mut object.body) {
                        misfit = Some(Error::Misfit { number, object: object.reference.clone().into(), error });
                    }
                }
                Some(object)
            });
            misfit.map_or(Ok(()), Err)?;
            if !has_matched {
                let mut all = manifest::objects(&text).unwrap_or_default();
                all.sort_by_key(|object| object.kind != patch.kind);
                let offered = all.iter().take(MAX_NAMED).map(|object| format!("{} {}", object.kind, object.name));
                return Err(Error::NoMatch { number, offered: offered.collect() });
            }
            text = next;
        }
        Ok(text)
    }
}

async fn run(command: &mut Command, input: &str, time: Duration) -> Result<String, Error> {
    process::withhold_credentials(command);
    let limits = process::Limits { time, output_bytes: RELEASE_LIMITS.bytes };
    let output = process::run(command, input.as_bytes(), limits).await;
    let name = command.as_std().get_program();
    let advice = " Write one word in each item of the list, and `./` before a program in the present folder.";
    let output = output.map_err(|error| {
        let advice = if error.kind() == std::io::ErrorKind::NotFound { advice } else { "" };
        Error::Program(format!("{name:?} cannot be run: {error}.{advice}"))
    })?;
    if !output.status.success() && output.stdout.len() <= RELEASE_LIMITS.bytes {
        // It may quote its input, which has the passwords that the chart has generated.
        let secrets = manifest::readable(input).into_iter().filter(|object| object.reference.is("", "Secret"));
        let data: Vec<_> = secrets.flat_map(|secret| redact::data_of(&secret.body)).collect();
        let said = log::tail(&redact::scrub(&redact::mask(&String::from_utf8_lossy(&output.stderr), &data)));
        return Err(Error::Program(format!("{name:?} ended with {}.\n\n{said}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_quotes_its_input_shows_no_secret() {
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: aHVudGVyLXR3bw==}, stringData: {b: plain-word}}";
        let program = ["sh", "-c", "cat >&2; false"].map(str::to_owned).into();
        let failed = PostRender { patches: Vec::new(), program }.apply(secret, Duration::from_secs(60)).await;
        let text = failed.unwrap_err().to_string();
        assert!(text.contains("kind: Secret") && !text.contains("aHVudGVy") && !text.contains("plain-word"), "{text}");
    }

    const RENDERED: &str = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {key: old}\n---\napiVersion: v1\n\
        kind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\ndata: {key: old}\n";

    async fn keys(name: Option<&str>, edit: &str, program: &[&str]) -> Result<Vec<String>, Error> {
        let patch = ObjectPatch { kind: "ConfigMap".into(), name: name.map(Into::into), edit: edit.parse().unwrap() };
        let how = PostRender { patches: vec![patch], program: program.iter().map(ToString::to_string).collect() };
        let text = how.apply(RENDERED, Duration::from_secs(600)).await?;
        Ok(manifest::readable(&text).iter().map(|it| it.body["data"]["key"].as_str().unwrap().to_owned()).collect())
    }

    #[tokio::test]
    async fn the_program_follows_the_patches_and_neither_sees_a_hook() {
        let found = keys(None, "data: {key: patched}", &["sed", "s/patched/both/; s/old/seen/"]).await;
        assert_eq!(found.unwrap(), ["both", "old"]);
    }

    #[tokio::test]
    async fn what_would_pass_in_silence_is_an_error() {
        assert!(matches!(keys(Some("hook"), "a: b", &[]).await, Err(Error::NoMatch { .. })));
        assert!(matches!(keys(None, "[{op: remove, path: /x}]", &[]).await, Err(Error::Misfit { .. })));
        assert!(matches!(keys(None, "a: b", &["echo", "# done"]).await, Err(Error::NoOutput)));
        assert!(matches!(keys(None, "a: b", &["false"]).await, Err(Error::Program(_))));
    }
}
