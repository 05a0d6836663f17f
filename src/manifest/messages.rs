//! The errors and notices of a manifest as diagnostics.

use tf_provider::Diagnostics;

use super::objects::MemberOutcome;
use super::objects::delete::Remains;
use crate::kube::drift::first_fields;
use crate::kube::guard::DataNotice;
use crate::object::ObjectSet;
use crate::ownership::Notice;
use crate::plugin::{Report, Reportable, headline, list};
use crate::terraform::report;

/// `wanted_again` are the objects of the manifest that replaces this one.
pub fn report_remains(diags: &mut Diagnostics, cluster: &str, remains: Remains, wanted_again: &ObjectSet) {
    report_notices(diags, remains.notices);
    let (passed_on, kept) =
        remains.kept.into_iter().partition(|kept| wanted_again.contains(kept.made_by.as_ref().unwrap_or(&kept.object)));
    report::warn(diags, DataNotice::was_kept_for_replacement(cluster, passed_on));
    report::warn(diags, DataNotice::was_kept(cluster, kept));
}

pub fn report_fields_of_others(diags: &mut Diagnostics, members: &[MemberOutcome]) {
    let with_fields: Vec<_> = members.iter().filter(|member| !member.fields_of_others.is_empty()).collect();
    let Some(first) = with_fields.first() else { return };
    let line = |it: &&MemberOutcome| format!("{}: {}", it.object, first_fields(&it.fields_of_others).join(", "));
    let detail = format!(
        "These fields were set before this manifest took the objects over, and its text does not have them:\n{}\n\nThey \
         stay as they are. To remove one, use `kubectl edit`, or add it to the text, apply, and take it out again.",
        list(with_fields.iter().map(line))
    );
    diags.warn(headline!("Fields of an earlier tool stay").naming(&first.object), detail);
}

/// One warning for all the objects of which the same is said.
pub fn report_notices(diags: &mut Diagnostics, mut notices: Vec<Notice>) {
    let wording = |notice: &Notice| notice.to_string().replace(&notice.subject().id, "");
    while let Some(first) = notices.first().cloned() {
        let (alike, others): (Vec<_>, _) = notices.into_iter().partition(|notice| wording(notice) == wording(&first));
        notices = others;
        let mut detail = first.to_string();
        if alike.len() > 1 {
            let more = list(alike[1..].iter().map(|notice| &notice.subject().id));
            detail += &format!("\n\nThis is also true of these objects:\n{more}");
        }
        diags.warn(first.headline(), detail);
    }
}
