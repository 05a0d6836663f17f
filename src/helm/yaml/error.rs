//! What can be wrong with a text. No error quotes it, since it may be secret.

/// YAML allows no more before the `:` of a key that is not introduced by `?`, and JSON has no `?`.
pub const MAX_JSON_KEY: usize = 1024;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Problem {
    #[error("{0}")]
    Syntax(String),
    #[error("a tab is used for indentation; YAML needs spaces")]
    Tab,
    #[error("a second YAML document starts here; Helm versions disagree on those, so merge them into one")]
    SeveralDocuments,
    #[error("the top level must be a map of `key: value` pairs, not a list or a single string")]
    NotAMap,
    #[error("this key stands twice at the top level, so one object would be lost; put `---` between two objects")]
    RepeatedKey,
    #[error(
        "this key has no value, which would remove the whole field from the object. Give it a value, or delete the line; \
         to remove the field, write `null`"
    )]
    Blank,
    #[error("a key must be a string, number or boolean; quote it")]
    BadKey,
    #[error("Helm cannot take an infinite or not-a-number value; quote it")]
    NotFinite,
    #[error("`<<` must name a map or a list of maps")]
    BadMerge,
    #[error("the value does not fit its `!!` tag")]
    BadTag,
    #[error("YAML reads a word that starts with `!` as a tag, which leaves the value empty; put it in quotes")]
    OnlyATag,
    #[error("this line has a no-break space (U+00A0), as text that is copied from a web page can; use a plain space")]
    NoBreakSpace,
    #[error("the aliases (`*NAME`) would make the document over a hundred times larger; use fewer aliases in anchors")]
    TooManyAliases,
    #[error("an alias refers to the node that contains it")]
    Cycle,
    #[error(
        "a string has a control character that Rancher cannot pass on to Helm (U+007F to U+009F, U+FFFE or U+FFFF); \
         remove it, or give the text in base64 if the chart allows that"
    )]
    UnsendableCharacter,
    #[error("Rancher cannot pass a key of more than {} characters on to Helm; shorten it", MAX_JSON_KEY - 2)]
    UnsendableKey,
    #[error("nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("larger than {} KiB with aliases expanded; put large data in a ConfigMap or Secret", .0 / 1024)]
    TooLarge(usize),
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("line {line}, column {column}: {problem}")]
pub struct YamlError {
    pub line: usize,
    pub column: usize,
    pub problem: Problem,
}
