//! The Secrets in which the provider keeps a repository's credentials, for a catalog or a Fleet object.
//!
//! A Secret is never changed. New credentials get a new Secret, and the owner's spec then names that one. So the
//! owner's generation changes with its credentials, and no controller can report success from a cached copy of the old
//! ones.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::object::ObjectRef;
use crate::ownership::fresh_id;
use crate::plugin::{Message, headline};
use crate::rancher::objects::{AnyObject, Apply, Collection, ObjectPath};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::wait::{Failure, Waiter, advising_on_rights};

/// How the name of each of these Secrets begins.
pub const NAME_PREFIX: &str = "rancherapps-auth-";
/// The label with the owner's kind.
const OWNER_KIND: &str = "rancherapps/credentials-of-kind";
/// The annotation with the owner's name, which can be too long for a label.
const OWNER_NAME: &str = "rancherapps/credentials-of";
/// Outside the namespaces `cattle-*`, Rancher's backups take a Secret only with this label.
const BACKUP: &str = "resources.cattle.io/backup";
const BASIC_AUTH: &str = "kubernetes.io/basic-auth";
const SSH_AUTH: &str = "kubernetes.io/ssh-auth";
/// With these two lengths, a Secret's name also fits a label value.
const OWNER_NAME_LENGTH: usize = 36;
const SUFFIX_LENGTH: usize = 8;
const RIGHTS_ADVICE: &str = "The provider keeps the credentials in a Secret. Give the token's user the right to get, \
     list, create, patch and delete Secrets in this namespace.";

#[derive(Clone, PartialEq)]
pub enum Credentials {
    Basic {
        username: String,
        password: String,
    },
    /// `known_hosts` may be empty.
    Ssh {
        private_key: String,
        known_hosts: String,
    },
}

impl Credentials {
    fn secret_type(&self) -> &'static str {
        match self {
            Self::Basic { .. } => BASIC_AUTH,
            Self::Ssh { .. } => SSH_AUTH,
        }
    }

    fn secret_data(&self) -> BTreeMap<&'static str, String> {
        let entries = match self {
            Self::Basic { username, password } => [("username", username), ("password", password)],
            Self::Ssh { private_key, known_hosts } => [("ssh-privatekey", private_key), ("known_hosts", known_hosts)],
        };
        let given = entries.into_iter().filter(|(_, text)| !text.is_empty());
        given.map(|(key, text)| (key, BASE64_STANDARD.encode(text))).collect()
    }

    fn from_secret(secret: &AnyObject) -> Option<Self> {
        let entry =
            |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret.text(&format!("/data/{key}"))).ok()?).ok();
        match secret.text("/type") {
            BASIC_AUTH => Some(Self::Basic { username: entry("username")?, password: entry("password")? }),
            SSH_AUTH => Some(Self::Ssh { private_key: entry("ssh-privatekey")?, known_hosts: entry("known_hosts")? }),
            _ => None,
        }
    }
}

/// What a refresh finds under a Secret's name.
pub enum Found {
    Credentials(Credentials),
    /// There is no such Secret, or the provider did not make it for this owner.
    Nothing,
    /// The token may not read it.
    Forbidden,
}

/// One owner's Secrets in one namespace of the waiter's cluster. No other Secret is ever changed or deleted.
///
/// To write the owner, keep the Secret that it names if that [`holds`](Self::holds) the wanted credentials, and else
/// name the one from [`create`](Self::create). After a create, an update or a destroy, even a failed one,
/// [`clean_up`](Self::clean_up).
#[derive(Clone, Debug)]
pub struct SecretStore {
    /// The object that uses the credentials.
    pub owner: ObjectPath,
    /// A JSON pointer to where the owner names its Secret.
    pub name_field: String,
    pub namespace: String,
}

impl SecretStore {
    fn secrets(&self) -> Collection {
        Collection::core("Secret", "secrets", &self.namespace)
    }

    fn waiting_for(&self) -> String {
        format!("the credentials Secret of {} in the namespace {}", self.owner.name, self.namespace)
    }

    fn name_prefix(&self) -> String {
        let owner: String = self.owner.name.chars().take(OWNER_NAME_LENGTH).collect();
        format!("{NAME_PREFIX}{}-", owner.replace('.', "-"))
    }

    /// Whether [`create`](Self::create) could have chosen this name. It costs no request, and proves nothing.
    pub fn could_have_named(&self, secret_name: &str) -> bool {
        secret_name.strip_prefix(&self.name_prefix()).is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH)
    }

    fn has_made(&self, secret: &AnyObject) -> bool {
        let metadata = &secret.metadata;
        self.could_have_named(&metadata.name)
            && metadata.labels.get(OWNER_KIND).is_some_and(|kind| *kind == self.owner.collection.kind)
            && metadata.annotations.get(OWNER_NAME) == Some(&self.owner.name)
    }

    async fn fetch(&self, waiter: &Waiter, secret_name: &str) -> Result<Option<Credentials>, ApiError> {
        if !self.could_have_named(secret_name) {
            return Ok(None);
        }
        let secret = waiter.api().object(&self.secrets().member(secret_name)).await?;
        let secret = secret.filter(|secret| self.has_made(secret) && secret.metadata.deletion_timestamp.is_none());
        Ok(secret.as_ref().and_then(Credentials::from_secret))
    }

    /// For a refresh, which may run with a token that cannot read Secrets.
    pub async fn read(&self, waiter: &Waiter, secret_name: &str) -> Result<Found, Failure> {
        let read = || async {
            Ok(match self.fetch(waiter, secret_name).await.none_on(&[ErrorKind::Forbidden])? {
                Some(Some(credentials)) => Found::Credentials(credentials),
                Some(None) => Found::Nothing,
                None => Found::Forbidden,
            })
        };
        waiter.until(self.waiting_for(), read).await
    }

    /// Whether `secret_name` is one of the owner's Secrets, and has exactly the `wanted` credentials.
    pub async fn holds(&self, waiter: &Waiter, secret_name: &str, wanted: &Credentials) -> Result<bool, Failure> {
        let read = || async { advising_on_rights(self.fetch(waiter, secret_name).await, RIGHTS_ADVICE) };
        Ok(waiter.until(self.waiting_for(), read).await?.as_ref() == Some(wanted))
    }

    fn new_secret(&self, name: &str, credentials: &Credentials) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": credentials.secret_type(), "immutable": true,
            "metadata": {
                "name": name, "labels": {OWNER_KIND: self.owner.collection.kind, BACKUP: "true"},
                "annotations": {OWNER_NAME: self.owner.name},
            },
            "data": credentials.secret_data(),
        })
    }

    /// Makes a new Secret, and returns its name.
    pub async fn create(&self, waiter: &Waiter, credentials: &Credentials) -> Result<String, Failure> {
        let name = self.name_prefix() + &fresh_id()[..SUFFIX_LENGTH];
        let (at, secret) = (self.secrets().member(&name), self.new_secret(&name, credentials));
        let how = Apply { field_manager: "rancherapps", force: false, dry_run: false };
        waiter
            .until(self.waiting_for(), || async {
                advising_on_rights(waiter.api().apply_object(&at, &secret, how).await, RIGHTS_ADVICE)
            })
            .await?;
        Ok(name)
    }

    /// Deletes the owner's Secrets, apart from the one in use. Returns a warning if it cannot.
    ///
    /// The one in use gets a reference to its owner, so that Kubernetes deletes it if someone else deletes the owner.
    pub async fn clean_up(&self, waiter: &Waiter) -> Option<Message> {
        self.clean_up_among(waiter, None).await
    }

    /// As [`Self::clean_up`], but with `names`, it leaves every other Secret.
    pub async fn clean_up_among(&self, waiter: &Waiter, names: Option<&BTreeSet<String>>) -> Option<Message> {
        let clean = || async { advising_on_rights(self.try_clean_up(waiter, names).await, RIGHTS_ADVICE) };
        let failure = waiter.until(self.waiting_for(), clean).await.err()?;
        let (owner, cluster, namespace) = (self.owner.reference(), waiter.api().id, &self.namespace);
        let detail = format!(
            "The provider could not check for Secrets with credentials that the {owner} no longer uses. To see them, run \
             this on the cluster {cluster}:\n\n    kubectl get secrets --namespace {namespace} --selector \
             {OWNER_KIND}={}\n\n{failure}",
            owner.kind
        );
        Some(Message::new(headline!("Old credentials may remain"), detail))
    }

    async fn list(&self, waiter: &Waiter) -> Result<Vec<AnyObject>, ApiError> {
        let (secrets, selector) = (self.secrets(), format!("{OWNER_KIND}={}", self.owner.collection.kind));
        let listed = waiter.api().objects(&secrets, &selector, |secret| self.has_made(&secret).then_some(secret));
        Ok(listed.await?.into_iter().flatten().collect())
    }

    /// Of the owner's Secrets, as far as the token may list them.
    pub async fn names(&self, waiter: &Waiter) -> Result<Vec<String>, Failure> {
        let list = || async { self.list(waiter).await.none_on(&[ErrorKind::Forbidden]) };
        let listed = waiter.ask(self.waiting_for(), list).await?;
        Ok(listed.into_iter().flatten().map(|secret| secret.metadata.name).collect())
    }

    async fn try_clean_up(&self, waiter: &Waiter, names: Option<&BTreeSet<String>>) -> Result<(), ApiError> {
        let (secrets, mut listed) = (self.secrets(), self.list(waiter).await?);
        listed.retain(|secret| names.is_none_or(|names| names.contains(&secret.metadata.name)));
        // Read after the list, so that it can name a Secret that another run has just made.
        let owner = waiter.api().object(&self.owner).await?;
        for secret in listed {
            match owner.as_ref().filter(|owner| owner.text(&self.name_field) == secret.metadata.name) {
                Some(owner) => self.refer_to_owner(waiter, &secret, &owner.metadata.uid).await?,
                None => {
                    _ = waiter.api().delete_object(&secrets.member(&secret.metadata.name), &secret.metadata).await?
                }
            }
        }
        Ok(())
    }

    async fn refer_to_owner(&self, waiter: &Waiter, secret: &AnyObject, owner_uid: &str) -> Result<(), ApiError> {
        if secret.text("/metadata/ownerReferences/0/uid") == owner_uid && secret.metadata.labels.contains_key(BACKUP) {
            return Ok(());
        }
        let ObjectRef { api_version, kind, name, .. } = self.owner.reference();
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": owner_uid});
        // With the uid, this cannot create a Secret that was deleted meanwhile.
        let metadata = json!({
            "name": secret.metadata.name, "uid": secret.metadata.uid, "ownerReferences": [reference],
            "labels": {BACKUP: "true"},
        });
        let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        let how = Apply { field_manager: "rancherapps-owner", force: true, dry_run: false };
        waiter.api().apply_object(&self.secrets().member(&secret.metadata.name), &body, how).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(kind: &'static str, name: &str) -> SecretStore {
        let owner = Collection::new("example.com/v1", kind, "owners", "").member(name);
        SecretStore { owner, name_field: String::new(), namespace: "default".to_owned() }
    }

    fn made_by(store: &SecretStore, credentials: &Credentials) -> AnyObject {
        store.new_secret(&(store.name_prefix() + "0123abcd"), credentials).try_into().unwrap()
    }

    fn login() -> Credentials {
        Credentials::Basic { username: "robot".to_owned(), password: "pä ss".to_owned() }
    }

    #[test]
    fn a_secret_gives_back_its_credentials() {
        let key = |hosts: &str| Credentials::Ssh { private_key: "key\n".to_owned(), known_hosts: hosts.to_owned() };
        for credentials in [login(), key(""), key("host ssh-ed25519 AAAA\n")] {
            let secret = made_by(&store("GitRepo", "charts"), &credentials);
            assert!(Credentials::from_secret(&secret) == Some(credentials));
        }
    }

    #[test]
    fn no_other_secret_counts_as_the_owners() {
        let long = "a.".repeat(100);
        let mine = store("GitRepo", &format!("{long}one"));
        let mut secret = made_by(&mine, &login());
        assert!(mine.has_made(&secret) && secret.metadata.name.len() <= 63);
        assert!(!store("GitRepo", &format!("{long}two")).has_made(&secret));
        assert!(!store("HelmOp", &format!("{long}one")).has_made(&secret));

        let mut copy = secret.clone();
        copy.metadata.name = "copy".to_owned();
        secret.metadata.labels.clear();
        assert!(!mine.has_made(&copy) && !mine.has_made(&secret));
    }
}
