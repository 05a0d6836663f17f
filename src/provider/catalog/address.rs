//! Credentials inside a catalog's address, as in `https://USER:PASSWORD@HOST`. The plan of an import must not print them.

use crate::rancher::repo::Settings;

/// Stands for the credentials in an imported address. In a configuration it means "those that the catalog has".
const KEPT: &str = "kept-as-installed";

struct Parts<'a> {
    scheme: &'a str,
    credentials: &'a str,
    host: &'a str,
    path: &'a str,
}

impl<'a> Parts<'a> {
    /// `None` for an address without credentials. An SSH address has only a user name, which is public.
    fn of(settings: &'a Settings) -> Option<Self> {
        let (scheme, rest) = settings.source().split_once("://").filter(|(scheme, _)| *scheme != "ssh")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (credentials, host) = authority.rsplit_once('@')?;
        Some(Self { scheme, credentials, host, path })
    }
}

fn with_credentials(settings: &Settings, credentials: &str) -> Settings {
    let mut changed = settings.clone();
    if let Some(Parts { scheme, host, path, .. }) = Parts::of(settings) {
        let address = if changed.git_repo.is_empty() { &mut changed.url } else { &mut changed.git_repo };
        *address = format!("{scheme}://{credentials}@{host}{path}");
    }
    changed
}

pub fn hide_credentials(settings: &Settings) -> Settings {
    with_credentials(settings, KEPT)
}

pub fn hides_credentials(settings: &Settings) -> bool {
    Parts::of(settings).is_some_and(|parts| parts.credentials == KEPT)
}

/// `wanted` with the credentials of the `live` address. They are never sent to another server, or without TLS.
pub fn restore_credentials(wanted: &Settings, live: Option<&Settings>) -> Result<Settings, String> {
    match Parts::of(wanted).zip(live.and_then(Parts::of)) {
        Some((ours, live)) if ours.scheme == live.scheme && ours.host == live.host => {
            Ok(with_credentials(wanted, live.credentials))
        }
        _ => Err(format!(
            "`{KEPT}@` stands for the credentials in the catalog's present address, but it has none for this server; \
             remove it, and set `username` and `password_wo`"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn git(address: &str) -> Settings {
        Settings { git_repo: address.to_owned(), ..Settings::default() }
    }

    #[test]
    fn credentials_are_hidden_and_restored_only_for_the_same_server() {
        for live in ["https://ci:hu@sh@git.example/a@b", "https://hush@git.example/a@b"].map(git) {
            let hidden = hide_credentials(&live);
            assert_eq!(hidden, git("https://kept-as-installed@git.example/a@b"));
            assert!(hides_credentials(&hidden) && !hides_credentials(&live));
            assert_eq!(restore_credentials(&hidden, Some(&live)).as_ref(), Ok(&live));
            assert!(restore_credentials(&hidden, None).is_err());
            for elsewhere in ["https://kept-as-installed@other.example/a", "http://kept-as-installed@git.example/a"] {
                assert!(restore_credentials(&git(elsewhere), Some(&live)).is_err());
            }
        }
        for public in ["https://git.example/a@b", "ssh://git@git.example:22/a", "git@git.example:a/b.git"].map(git) {
            assert_eq!(hide_credentials(&public), public);
        }
    }
}
