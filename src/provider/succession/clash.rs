//! What the user is told when one plan destroys an object and wants it.

use tf_provider::Diagnostics;

use crate::objects::ownership::Subject;
use crate::plugin::{Report, headline};

/// What follows when one plan destroys an object and wants it.
pub enum Clash {
    /// Whether it is the same object depends on an argument that is not known yet.
    Possible { subject: Subject, attribute: &'static str },
    /// The destroy was planned already, and would delete the object.
    TooLate(Subject),
    /// The destroy will pass the object on.
    Passed(Subject),
}

impl Clash {
    pub fn report(&self, diags: &mut Diagnostics) {
        match self {
            Self::Possible { subject, attribute } => {
                let detail = format!(
                    "This plan destroys the {subject}, and creates a {kind} whose `{attribute}` is not known until \
                     apply. If that turns out to be the same {kind}, it is deleted and then created again.\n\nTo keep \
                     it, give `{attribute}` a value that is known in the plan, or first apply what it depends on with \
                     `-target`.",
                    kind = subject.kind
                );
                diags.warn(headline!("Object may be deleted and created again"), detail);
            }
            Self::TooLate(subject) => {
                let detail = format!(
                    "This plan destroys the {subject} under one address, and wants it under another. The apply would \
                     delete it, because Terraform planned the destroy too early for the provider to tell it of the \
                     other.\n\nAdd a `moved` block from the old address to the new one, in place of any `import` block. \
                     To have the {kind} created again, add the `moved` block and use `-replace`.",
                    kind = subject.kind
                );
                diags.fail(headline!("Resource needs a `moved` block"), detail);
            }
            Self::Passed(subject) => {
                let detail = format!(
                    "The {subject} changes its address without `moved`: this plan destroys one resource for it, and \
                     creates or imports another. The apply will keep the {kind} and pass it to the new address. With \
                     a `moved` block, the plan shows that directly.",
                    kind = subject.kind
                );
                diags.warn(headline!("Resource renamed without `moved`"), detail);
            }
        }
    }
}
