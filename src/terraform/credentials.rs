//! The arguments with a repository's credentials, which catalogs and Fleet's resources share.

use base64::prelude::{BASE64_STANDARD, Engine};
use tf_provider::Diagnostics;

use super::input::{Check, Number, Text, is_unset, non_empty, text};
use super::schema::{attributes, flattened, optional};
use crate::kube::credentials::Credentials;

/// Kubernetes takes no larger Secret.
const MAX_BYTES: usize = 1 << 20;
/// How a key in OpenSSH's format starts if its cipher is `none`.
const OPENSSH_WITHOUT_PASSPHRASE: &[u8] = b"openssh-key-v1\0\0\0\0\x04none";

attributes! {
    /// To be flattened into a resource's state.
    pub struct Login {
        pub username: Text = optional("The user name for a private repository. It needs `password_wo`."),
        pub password_wo: Text = optional(
            "The password or access token of `username`. The provider keeps it in a Secret in the cluster.",
        )
        .write_only(),
        pub credentials_wo_version: Number = optional(
            "Change this number to send new credentials. Terraform cannot see that a write-only argument has changed.",
        ),
    }
}

attributes! {
    /// To be flattened into the state of a resource that has a `git_repo`.
    pub struct SshKey {
        pub ssh_private_key_wo: Text = optional(
            "The private key for a `git_repo` with an SSH address. It must have no passphrase. The provider keeps it \
             in a Secret in the cluster.",
        )
        .write_only(),
        pub ssh_known_hosts: Text = optional(
            "The public keys of the SSH server, as `ssh-keyscan` prints them. From Rancher 2.12, Fleet needs them for \
             every server but GitHub, GitLab, Bitbucket and Azure DevOps. Without them, a catalog and an earlier Fleet \
             accept any key.",
        ),
    }
}

attributes! {
    /// All five arguments, to be flattened into a state. A resource without SSH flattens [`Login`], and converts that.
    pub struct Arguments {
        #[serde(flatten)]
        pub login: Login = flattened(),
        #[serde(flatten)]
        pub ssh: SshKey = flattened(),
    }
}

impl From<Login> for Arguments {
    fn from(login: Login) -> Self {
        Self { login, ssh: SshKey::default() }
    }
}

/// A text that may come from `file()`, without its byte order mark and its last line ending.
fn without_file_marks(value: &Text) -> Option<&str> {
    text(value)?;
    Some(value.as_deref_option()?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
}

/// The lines without indentation, each ending as on Unix.
fn clean_lines(value: &Text) -> String {
    let lines = without_file_marks(value).unwrap_or_default().lines().map(str::trim);
    lines.skip_while(|line| line.is_empty()).map(|line| format!("{line}\n")).collect()
}

fn check_private_key(key: &str) -> Result<(), &'static str> {
    let mut lines = key.lines().skip_while(|line| !(line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY")));
    let Some(header) = lines.next() else {
        return Err("it must be the content of a private key file, which starts with `-----BEGIN`; not a path, and \
                    not the public key");
    };
    if !key.contains("\n-----END ") {
        return Err("the key's last line, `-----END ...`, is missing, or its line breaks were lost");
    }
    let body: String = lines.take_while(|line| !line.starts_with("-----")).collect();
    let has_passphrase = if header.contains("OPENSSH") {
        let bytes = BASE64_STANDARD.decode(body).map_err(|_| "the key is damaged: it is not valid base64")?;
        !bytes.starts_with(OPENSSH_WITHOUT_PASSPHRASE)
    } else {
        header.contains("ENCRYPTED") || body.contains(",ENCRYPTED")
    };
    if has_passphrase {
        return Err("the key has a passphrase, which Rancher cannot enter; remove it with `ssh-keygen -p`");
    }
    Ok(())
}

fn check_known_hosts(hosts: &str) -> Result<(), String> {
    let is_entry = |line: &str| line.is_empty() || line.starts_with('#') || line.split_whitespace().count() >= 3;
    match hosts.lines().position(|line| !is_entry(line)) {
        Some(index) => {
            Err(format!("line {} is not of the form `HOST KEY-TYPE KEY`; use `ssh-keyscan HOST`", index + 1))
        }
        None => Ok(()),
    }
}

/// Git takes `ssh://HOST/PATH` and `USER@HOST:PATH`.
fn is_ssh_address(address: &str) -> bool {
    address.starts_with("ssh://") || !address.contains("://")
}

impl Arguments {
    /// Whether a configuration has credentials; `None` if that is not known yet.
    ///
    /// A state cannot tell, because an SSH key leaves no trace in it. A resource keeps the answer in its private state.
    pub fn are_given(&self) -> Option<bool> {
        let secrets = [&self.login.password_wo, &self.ssh.ssh_private_key_wo];
        let needing_a_secret = [&self.login.username, &self.ssh.ssh_known_hosts];
        if secrets.into_iter().chain(needing_a_secret).any(|value| text(value).is_some()) {
            Some(true)
        } else {
            secrets.into_iter().all(is_unset).then_some(false)
        }
    }

    /// Checks a configuration, and has its secrets masked in all output from here on.
    ///
    /// `None` if there are no credentials, if they are not known yet, or after an error.
    pub fn credentials(&self, diags: &mut Diagnostics) -> Option<Credentials> {
        let Login { username, password_wo, credentials_wo_version } = &self.login;
        let SshKey { ssh_private_key_wo, ssh_known_hosts } = &self.ssh;
        diags.whole("credentials_wo_version", credentials_wo_version, 0);
        let texts = [
            ("username", username),
            ("password_wo", password_wo),
            ("ssh_private_key_wo", ssh_private_key_wo),
            ("ssh_known_hosts", ssh_known_hosts),
        ];
        if let Some((name, _)) = texts.iter().find(|(_, value)| text(value).is_some_and(|text| text.len() > MAX_BYTES))
        {
            diags.refuse(name, "it is over 1 MiB, the most that a Secret can hold");
            return None;
        }
        let (password, private_key) = (without_file_marks(password_wo), clean_lines(ssh_private_key_wo));
        password.into_iter().for_each(crate::redact::text);
        private_key.lines().filter(|line| !line.is_empty() && !line.starts_with("-----")).for_each(crate::redact::text);

        if text(username).is_some() && is_unset(password_wo) {
            diags.refuse("username", "it needs `password_wo` too");
        }
        if password.is_some() && is_unset(username) {
            diags.refuse("password_wo", "it needs `username` too; with an access token, most servers take any name");
        }
        if text(ssh_known_hosts).is_some() && is_unset(ssh_private_key_wo) {
            diags.refuse("ssh_known_hosts", "it needs `ssh_private_key_wo` too");
        }
        if text(username).is_some_and(|name| name.contains(':')) {
            diags.refuse("username", "it must not contain `:`; put the password in `password_wo`");
        }
        if private_key.is_empty() {
            return Some(Credentials::Basic { username: self.username()?, password: password?.to_owned() });
        }
        if password.is_some() {
            diags.refuse("ssh_private_key_wo", "set either `ssh_private_key_wo` or `password_wo`, not both");
        }
        let known_hosts = clean_lines(ssh_known_hosts);
        diags.valid("ssh_private_key_wo", check_private_key(&private_key))?;
        diags.valid("ssh_known_hosts", check_known_hosts(&known_hosts))?;
        Some(Credentials::Ssh { private_key, known_hosts })
    }

    fn username(&self) -> Option<String> {
        Some(without_file_marks(&self.login.username)?.trim().to_owned())
    }

    /// Checks that the kind of credentials fits `git_repo`, which is null for any other kind of repository.
    pub fn check_address(&self, diags: &mut Diagnostics, git_repo: &Text) {
        if git_repo.is_unknown() {
            return;
        }
        let is_ssh = text(git_repo).is_some_and(is_ssh_address);
        if text(&self.ssh.ssh_private_key_wo).is_some() && !is_ssh {
            let why = "it needs a `git_repo` with an SSH address, such as git@example.com:team/charts.git; for any \
                       other address, use `username` and `password_wo`";
            diags.refuse("ssh_private_key_wo", why);
        }
        if text(&self.login.password_wo).is_some() && is_ssh {
            diags.refuse(
                "password_wo",
                "`git_repo` is an SSH address; use `ssh_private_key_wo`, or an https:// address",
            );
        }
    }

    /// For a refresh: shows the public parts of `live`, keeping each spelling that already means the same.
    pub fn show(&mut self, live: Option<&Credentials>) {
        let (username, known_hosts) = match live {
            Some(Credentials::Basic { username, .. }) => (username.as_str(), ""),
            Some(Credentials::Ssh { known_hosts, .. }) => ("", known_hosts.as_str()),
            None => ("", ""),
        };
        if self.username().unwrap_or_default() != username {
            self.login.username = non_empty(username);
        }
        if clean_lines(&self.ssh.ssh_known_hosts) != known_hosts {
            self.ssh.ssh_known_hosts = non_empty(known_hosts);
        }
    }
}

#[cfg(test)]
mod tests {
    use tf_provider::value::Value;

    use super::*;

    const HOSTS: &str = "# note\ngit.example ssh-ed25519 AAAA\n";

    /// Only the start of a key, which is all that is checked.
    fn key(cipher: &str) -> String {
        let body = BASE64_STANDARD.encode(format!("openssh-key-v1\0\0\0\0{}{cipher}", char::from(cipher.len() as u8)));
        pem("OPENSSH PRIVATE KEY", &body)
    }

    fn pem(label: &str, body: &str) -> String {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    }

    fn login(username: &str, password: &str) -> Arguments {
        Login { username: non_empty(username), password_wo: non_empty(password), ..Login::default() }.into()
    }

    fn ssh(key: &str, hosts: &str) -> Arguments {
        let ssh = SshKey { ssh_private_key_wo: non_empty(key), ssh_known_hosts: non_empty(hosts) };
        Arguments { ssh, ..Arguments::default() }
    }

    async fn checked(arguments: &Arguments, git_repo: &str) -> Result<Option<Credentials>, String> {
        let mut diags = Diagnostics::default();
        let credentials = crate::redact::scope(async { arguments.credentials(&mut diags) }).await;
        arguments.check_address(&mut diags, &non_empty(git_repo));
        diags.errors.first().map_or(Ok(credentials), |error| Err(error.detail.to_string()))
    }

    #[tokio::test]
    async fn a_file_from_windows_works_like_a_clean_one() {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let clean = Credentials::Basic { username: "robot".to_owned(), password: " pass word ".to_owned() };
        assert!(checked(&login(&saved("robot\n"), &saved(" pass word \n")), "").await == Ok(Some(clean)));

        let clean = Credentials::Ssh { private_key: key("none"), known_hosts: HOSTS.to_owned() };
        let mut arguments = ssh(saved(&key("none")).trim_end(), &saved(HOSTS));
        assert!(checked(&arguments, "git@git.example:a/b.git").await == Ok(Some(clean.clone())));
        arguments.show(Some(&clean));
        assert_eq!(arguments.ssh.ssh_known_hosts, non_empty(&saved(HOSTS)));
        arguments.show(None);
        assert_eq!(arguments.ssh.ssh_known_hosts, Value::Null);
    }

    #[tokio::test]
    async fn refusals_name_the_argument_and_the_fix() {
        let (over_ssh, good) = ("ssh://git@git.example:22/a/b.git", key("none"));
        let cases = [
            (login("robot", ""), "", "`username`: it needs `password_wo`"),
            (login("", "hush"), "", "`password_wo`: it needs `username`"),
            (login("robot:hush", "hush"), "", "must not contain `:`"),
            (login("robot", "hush"), over_ssh, "use `ssh_private_key_wo`"),
            (login("robot", &"hush".repeat(MAX_BYTES)), "", "over 1 MiB"),
            (Arguments { login: login("robot", "hush").login, ..ssh(&good, "") }, over_ssh, "not both"),
            (ssh("", HOSTS), over_ssh, "it needs `ssh_private_key_wo`"),
            (ssh(&good, ""), "https://git.example/a.git", "an SSH address"),
            (ssh(&good, ""), "", "an SSH address"),
            (ssh(&good, "# note\ngit.example"), over_ssh, "line 2"),
            (ssh("ssh-ed25519 hush", ""), over_ssh, "not the public key"),
            (ssh(&good.replace('\n', " "), ""), over_ssh, "line breaks were lost"),
            (ssh(&key("aes256-ctr"), ""), over_ssh, "passphrase"),
            (ssh(&pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\n\nhush"), ""), over_ssh, "passphrase"),
            (ssh(&pem("ENCRYPTED PRIVATE KEY", "hush"), ""), over_ssh, "passphrase"),
        ];
        for (arguments, git_repo, phrase) in cases {
            let error = checked(&arguments, git_repo).await.err().unwrap_or_default();
            assert!(error.contains(phrase) && !error.contains("hush"), "{phrase}: {error}");
        }
    }

    #[tokio::test]
    async fn an_unknown_secret_is_no_error() {
        let mut arguments = login("robot", "");
        arguments.login.password_wo = Value::Unknown;
        assert!(checked(&arguments, "").await == Ok(None));
        assert_eq!(arguments.are_given(), Some(true));
        arguments.login.username = Value::Unknown;
        assert_eq!((arguments.are_given(), Arguments::default().are_given()), (None, Some(false)));
    }
}
