//! The user and password in an address, as in `https://USER:PASSWORD@HOST` or `https://TOKEN@HOST`.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

/// Stands for a login that came from the server. In a configuration it means the login that the live object has.
const KEPT: &str = "kept-as-installed";
/// In these annotations, kubectl, kapp and Rancher keep a copy of the whole object. Rancher's is compressed.
pub const COPIES: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "`{KEPT}@` stands for the user and password in the present address, but the object has none for this server in \
     this field; remove that text, and give the real credentials"
)]
pub struct NoLoginToKeep;

struct Login<'a> {
    place: Range<usize>,
    text: &'a str,
    server: Server<'a>,
}

#[derive(PartialEq)]
struct Server<'a> {
    scheme: &'a str,
    host: &'a str,
}

fn find(text: &str) -> impl Iterator<Item = Login<'_>> {
    text.match_indices("://").filter_map(move |(at, separator)| {
        let start = at + separator.len();
        let scheme = text[..at].rsplit(|letter: char| !letter.is_ascii_alphanumeric()).next()?;
        let authority = text[start..].split(|letter: char| letter.is_whitespace() || "/\"".contains(letter)).next()?;
        let (login, host) = authority.rsplit_once('@')?;
        // The user of an SSH address is public.
        let is_public = login.is_empty() || (scheme == "ssh" && !login.contains(':'));
        (!is_public).then_some(Login {
            place: start..start + login.len(),
            text: login,
            server: Server { scheme, host },
        })
    })
}

fn replace<'a>(text: &str, with: impl Fn(&Login) -> Option<&'a str>) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for login in find(text) {
        result += &text[copied..login.place.start];
        result += with(&login).unwrap_or(login.text);
        copied = login.place.end;
    }
    result + &text[copied..]
}

pub(super) fn mask(message: &str, mask: &str) -> String {
    replace(message, |login| (login.text != KEPT).then_some(mask))
}

pub fn hide(text: &str) -> String {
    replace(text, |_| Some(KEPT))
}

/// A `live` text as a refresh may show it. A login that the state already has is the user's own.
pub fn shown(live: &str, stored: &str) -> String {
    if live == stored { live.to_owned() } else { hide(live) }
}

pub fn is_in(text: &str) -> bool {
    find(text).next().is_some()
}

pub fn may_be_in_annotation(key: &str, value: &str) -> bool {
    COPIES.contains(&key) || is_in(value)
}

pub fn has_placeholder(text: &str) -> bool {
    find(text).any(|login| login.text == KEPT)
}

/// `wanted` with the logins of `live`. A login is never sent to another server, or without TLS.
fn with_live_logins(wanted: &str, live: &str) -> String {
    if hide(live) == wanted {
        return live.to_owned();
    }
    replace(wanted, |ours| {
        let mut logins: BTreeSet<_> = find(live).filter(|it| it.server == ours.server).map(|it| it.text).collect();
        logins.pop_first().filter(|_| ours.text == KEPT && logins.is_empty())
    })
}

pub fn restore(wanted: &str, live: &str) -> Result<String, NoLoginToKeep> {
    Some(with_live_logins(wanted, live)).filter(|restored| !has_placeholder(restored)).ok_or(NoLoginToKeep)
}

/// Rewrites each text in `tree`, given the text at the same place in `other`. List items are matched by name.
fn rewrite(tree: &mut Value, other: &Value, edit: fn(&str, &str) -> String) {
    match tree {
        Value::String(text) => *text = edit(text, other.as_str().unwrap_or_default()),
        Value::Object(members) => members.iter_mut().for_each(|(key, member)| rewrite(member, &other[key], edit)),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let others = other.as_array().into_iter().flatten();
                let counterpart = match &item["name"] {
                    Value::Null => other.get(index),
                    name => other.get(index).into_iter().chain(others).find(|other| other["name"] == *name),
                };
                rewrite(item, counterpart.unwrap_or(&Value::Null), edit);
            }
        }
        _ => {}
    }
}

/// As [`shown`], for a whole object.
pub fn hide_all(live: &mut Value, stored: &Value) {
    rewrite(live, stored, shown);
}

/// Fills in the placeholders for which `live` has a login. Call [`require_restored`] before writing the result.
pub fn restore_all(wanted: &mut Value, live: &Value) {
    if require_restored(wanted).is_err() {
        rewrite(wanted, live, with_live_logins);
    }
}

pub fn require_restored(wanted: &Value) -> Result<(), NoLoginToKeep> {
    if has_placeholder(&wanted.to_string()) { Err(NoLoginToKeep) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_is_hidden_and_restored_only_for_the_same_server() {
        for live in ["https://ci:hu@sh@git.example/a@b", "https://hush@git.example/a@b"] {
            let hidden = hide(live);
            assert_eq!(hidden, "https://kept-as-installed@git.example/a@b");
            assert_eq!(restore(&hidden, live).as_deref(), Ok(live));
            assert_eq!(restore(&hidden.replace("a@b", "c"), live), Ok(live.replace("a@b", "c")));
            assert_eq!(restore(&hidden, ""), Err(NoLoginToKeep));
            for elsewhere in ["https://kept-as-installed@other.example/a", "http://kept-as-installed@git.example/a"] {
                assert_eq!(restore(elsewhere, live), Err(NoLoginToKeep));
            }
        }
        for public in ["https://git.example/a@b", "ssh://git@git.example:22/a", "git@git.example:a/b.git", "é://"] {
            assert_eq!(hide(public), public);
        }
    }

    #[test]
    fn a_message_shows_no_login() {
        let message = r#"Get "http://hush@a/b": see oci://hush:x-oauth-basic@c, or write to ops@example.com"#;
        assert_eq!(mask(message, "?"), r#"Get "http://?@a/b": see oci://?@c, or write to ops@example.com"#);
    }

    #[test]
    fn each_field_gets_its_own_login_back() {
        let item = |name: &str, login: &str| json!({"name": name, "value": format!("db://{login}@host")});
        let live = json!([item("a", "one"), item("b", "two")]);
        let mut wanted = json!([item("b", KEPT), item("a", KEPT)]);
        restore_all(&mut wanted, &live);
        assert_eq!(wanted, json!([item("b", "two"), item("a", "one")]));
        let mut renamed = json!([item("c", KEPT)]);
        restore_all(&mut renamed, &live);
        assert_eq!(require_restored(&renamed), Err(NoLoginToKeep));
    }
}
