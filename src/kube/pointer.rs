//! JSON pointers, by which fields are named.

pub fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub fn keys(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
}

/// Whether the field at `pointer` is the one at `ancestor` or lies below it.
pub fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether `text` is a JSON pointer to something inside an object.
pub fn is_pointer(text: &str) -> bool {
    let escapes_are_valid = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    text.starts_with('/') && !text.ends_with('/') && escapes_are_valid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_starts_with_a_slash_and_has_valid_escapes() {
        assert!(is_pointer("/metadata/labels/a.io~1b"));
        assert!(!["spec.replicas", "", "/", "/spec/", "/a~b"].into_iter().any(is_pointer));
    }
}
