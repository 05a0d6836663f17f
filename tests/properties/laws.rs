//! What must hold for any text given to each parser. The property tests and the fuzzer share these.

use super::helm::constraint::{Constraint, Requirement};
use super::helm::values::{KeyPath, Values};
use super::helm::version::Version;
use super::helm::{duration, yaml};
use super::ids;

/// Each law tells whether the text was accepted.
pub type Law = fn(&str) -> bool;

pub const LAWS: [(&str, Law); 5] =
    [("values", values), ("version", version), ("constraint", constraint), ("duration", duration), ("id", id)];

fn values(text: &str) -> bool {
    let Ok(read) = yaml::parse(text) else { return false };
    // Writing can outgrow the size limit, which is for input.
    let reread = |text: &str| yaml::parse_within(text, yaml::Limits { bytes: 1 << 28, depth: 64 });
    assert_eq!(reread(&yaml::to_text(&read)).as_ref(), Ok(&read), "written values read back the same");
    assert_eq!(read.clone().merged(&read), read);
    assert_eq!(read.filtered(|_| true), read, "the leaves make up the whole");
    let mut edited = read.clone();
    edited.set(&KeyPath::dotted("a.added"), "yes".into());
    read.paths().last().inspect(|path| edited.remove(path));
    assert_eq!(reread(&yaml::rewrite(text, &edited)), Ok(edited), "an edited text means the edit");
    editing_keeps_comments(&read);
    true
}

/// An edit that fails falls back on a fresh text, which has no comments.
fn editing_keeps_comments(values: &Values) {
    let with = |added: &str| values.clone().merged(&yaml::parse(added).unwrap());
    let before = format!("# kept\n{}", yaml::to_text(&with("{zz-changed: 1, zz-removed: 1}")));
    // Very long keys are written in a form that is never edited.
    if before.len() < 1000 {
        let target = with("{zz-changed: 2, zz-added: 1}");
        let after = yaml::rewrite(&before, &target);
        assert!(after.starts_with("# kept\n"), "the text was edited in place");
        assert_eq!(yaml::parse(&after), Ok(target));
    }
}

fn version(text: &str) -> bool {
    let Ok(read) = text.parse::<Version>() else { return false };
    assert_eq!(read.to_string().parse::<Version>().map(|again| again.to_string()), Ok(read.to_string()));
    let exactly = Requirement::exactly(&read.to_string());
    assert!(exactly.is_met_by(&format!("v{read}")), "another spelling is the same version");
    assert!(!exactly.is_met_by(&Version::new(read.major ^ 1, read.minor, read.patch).to_string()));
    let admits = |operator: &str| format!("{operator}{read}").parse::<Constraint>().unwrap().admits(&read);
    assert_eq!(
        ["=", ">=", "<=", "~", "^", "!=", ">", "<"].map(admits),
        [true, true, true, true, true, false, false, false]
    );
    true
}

fn constraint(text: &str) -> bool {
    let Ok(read) = text.parse::<Constraint>() else { return false };
    let either: Constraint = format!("{text} || 7.7.7").parse().unwrap();
    for version in ["0.0.0", "0.1.2", "1.0.0-rc.1", "1.2.3+up4", "2.0.0", "10.20.30"].map(|text| text.parse().unwrap())
    {
        assert_eq!(either.admits(&version), read.admits(&version), "an alternative takes nothing away");
    }
    assert!(either.admits(&Version::new(7, 7, 7)));
    true
}

fn duration(text: &str) -> bool {
    let Ok(read) = duration::parse(text) else { return false };
    assert!(!read.is_zero());
    if (1..1 << 32).contains(&read.as_secs()) {
        assert!(duration::parse(&duration::format(read)).unwrap().abs_diff(read).as_millis() <= 500);
    }
    true
}

fn id(text: &str) -> bool {
    let app = rancherapps::parse_app_id(text).map(|at| {
        let (cluster, namespace, name) = (at.cluster, at.namespace, at.name);
        assert_eq!(format!("{cluster}.{namespace}/{name}"), text);
        assert!(name.len() <= 53 && !format!("{namespace}{name}").contains(['/', ',', '=', '?', '%', ' ']));
    });
    let catalog = ids::catalog(text).map(|(cluster, name)| assert_eq!(format!("{cluster}.{name}"), text));
    let project = ids::project(text).map(|(_, project)| assert!(text.ends_with(project) && !project.is_empty()));
    let pair =
        ids::namespaced(text, ids::OBJECT).map(|(namespace, name)| assert_eq!(format!("{namespace}/{name}"), text));
    app.or(catalog).or(project).or(pair).is_ok()
}
