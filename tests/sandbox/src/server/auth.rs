//! Tokens and what they may reach.

use super::call::{Api, Call};
use crate::kube::client::User;
use crate::kube::seed::{MEMBER, MEMBER_WITHOUT_SECRETS};
use crate::{CLUSTER, net};

/// The API tokens that a sandbox knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// May do anything.
    Admin,
    /// A member of project `p-default` in every downstream cluster, with no right to `local`.
    Member,
    /// The same, but with no right to Secrets.
    MemberWithoutSecrets,
    /// The owner of [`CLUSTER`], with a token that counts only on that cluster's paths.
    ClusterScoped,
}

impl Token {
    pub(crate) fn bearer(self) -> &'static str {
        match self {
            Self::Admin => "token-admin:sandboxadminsecret7k2q9x4m8w5z",
            Self::Member => "token-membr:sandboxmembersecret3j6v1c8n4b7d",
            Self::MemberWithoutSecrets => "token-nosec:sandboxlimitedsecret5h9r2t6p1f8g",
            Self::ClusterScoped => "token-scope:sandboxscopedsecret4l7s3d9k2m6q",
        }
    }

    pub(super) fn user(self) -> User {
        match self {
            Self::Admin | Self::ClusterScoped => User::Admin,
            Self::Member => User::Named(MEMBER.into()),
            Self::MemberWithoutSecrets => User::Named(MEMBER_WITHOUT_SECRETS.into()),
        }
    }

    pub(super) fn user_name(self) -> String {
        match self.user() {
            User::Admin => "user-admin".into(),
            User::Named(name) => name,
        }
    }

    /// Whether the user may `get` a cluster. Only an administrator may get one that does not exist.
    pub(super) fn may_get_cluster(self, call: &Call, id: &str) -> bool {
        self.user() == User::Admin || (id != "local" && call.world.cluster(id).is_some())
    }
}

/// The token, if it is accepted on this path.
pub(super) fn authenticate(call: &Call) -> Option<Token> {
    let header = call.header("authorization");
    let is_sent = |token: &Token| {
        let (name, secret) = token.bearer().split_once(':').unwrap_or_default();
        header.strip_prefix("Bearer ") == Some(token.bearer()) || header == net::basic_auth(name, secret)
    };
    let in_scope = call.cluster() == CLUSTER
        || call.api() == Api::Norman && matches!(call.segments()[..], [_, "cluster" | "clusters", CLUSTER, ..]);
    [Token::Admin, Token::Member, Token::MemberWithoutSecrets, Token::ClusterScoped]
        .into_iter()
        .find(is_sent)
        .filter(|token| *token != Token::ClusterScoped || in_scope)
        .or_else(|| super::tokens::authenticate(call))
}
