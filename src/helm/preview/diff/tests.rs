use super::*;

/// Each object is `API_VERSION KIND NAME MEMBERS`.
fn objects(all: &[&str]) -> Objects {
    let document = |object: &&str| {
        let [api_version, kind, name, members] = object.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!() };
        format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, {members}}}\n")
    };
    Objects::read(&all.iter().map(document).collect::<String>(), "shop").unwrap()
}

fn lines(diff: &Diff) -> Vec<String> {
    diff.to_string().lines().skip(2).map(|line| line.trim().to_owned()).collect()
}

fn changes(object: &str, before: &str, after: &str) -> Vec<String> {
    lines(&Diff::between(&objects(&[&format!("{object} {before}")]), &objects(&[&format!("{object} {after}")])))
}

#[test]
fn names_what_is_added_removed_and_changed_and_nothing_else() {
    let installed = ["v1 ConfigMap gone data: {}", "v1 ConfigMap same data: {}", "v1 Service s spec: {a: x, b: w}"];
    let rendered = ["v1 ConfigMap new data: {}", "v1 ConfigMap same data: null", "v1 Service s spec: {a: z, c: [k]}"];
    let diff = Diff::between(&objects(&installed), &objects(&rendered));
    assert!(diff.to_string().starts_with("Objects: 1 to add, 1 to change, 1 to remove."));
    let service = ["~ Service s", r#"~ spec.a: "x" -> "z""#, "- spec.b", r#"+ spec.c: ["k"]"#];
    assert_eq!(lines(&diff), [&["- ConfigMap gone", "+ ConfigMap new"][..], &service].concat());
    assert_eq!(Diff::between(&objects(&installed), &objects(&installed)).to_string(), "No object changes.");
}

#[test]
fn an_object_with_the_keep_policy_is_not_deleted() {
    let kept = "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/resource-policy: keep}}}";
    let diff = Diff::between(&Objects::read(kept, "shop").unwrap(), &Objects::default());
    assert_eq!(diff.removed().count(), 0);
    assert!(lines(&diff)[0].contains("stays in the cluster"));
}

#[test]
fn flags_restarts_and_immutable_fields() {
    let pods = |containers| format!("spec: {{template: {{containers: [{containers}]}}}}");
    assert_eq!(
        changes(
            "apps/v1 Deployment d",
            &pods("{name: a, image: p}, {name: b}"),
            &pods("{name: b}, {name: a, image: q}")
        ),
        ["~ Deployment d (restarts pods)", r#"~ spec.template.containers[a].image: "p" -> "q""#]
    );
    let cases = [
        ("apps/v1 Deployment d", "spec: {replicas: 11}", "spec: {replicas: 12}", false),
        ("apps/v1 Deployment d", "spec: {selector: {a: p}}", "spec: {selector: {a: p, b: q}}", true),
        ("apps/v1 StatefulSet s", "spec: {}", "spec: {podManagementPolicy: OrderedReady}", false),
        ("apps/v1 StatefulSet s", "spec: {}", "spec: {volumeClaimTemplates: [{a: p}]}", true),
        ("batch/v1 Job j", "spec: {template: {a: p}}", "spec: {template: {a: q}}", true),
        ("v1 ConfigMap c", "immutable: true, data: {a: p}", "immutable: true, data: {a: q}", true),
        ("v1 ConfigMap c", "data: {a: p}", "immutable: true, data: {a: q}", false),
    ];
    for (object, before, after, is_refused) in cases {
        let shown = changes(object, before, after).join("\n");
        assert_eq!(shown.contains("will refuse"), is_refused, "{shown}");
        assert!(!shown.contains("restarts"), "{shown}");
    }
}

#[test]
fn a_secret_shows_only_its_keys() {
    assert_eq!(
        changes("v1 Secret s", "data: {same: cA==, key: cA==}", "stringData: {same: p, key: q, new: r}"),
        ["~ Secret s", "~ data.key: (sensitive)", "+ data.new: (sensitive)"]
    );
}

#[test]
fn marks_random_fields_and_hides_those_made_from_secrets() {
    let version = |random, derived, plain| {
        let mixed = format!("v1 ConfigMap mixed data: {{derived: {derived}, plain: {plain}}}");
        objects(&[&format!("v1 ConfigMap random data: {{id: {random}}}"), &mixed])
    };
    let rendered = version("q", "q", "q");
    let mut diff = Diff::between(&version("p", "p", "p"), &rendered);
    diff.mark_unstable(&rendered, &version("r", "q", "q"));
    diff.hide_differences(&rendered, &version("s", "s", "q"));
    diff.hide_installed_values();
    let random = ["? ConfigMap random", "? data.id: differs each time the chart is rendered"];
    let mixed = ["~ ConfigMap mixed", "~ data.derived: (sensitive)", r#"~ data.plain: now "q""#];
    assert_eq!(lines(&diff), [&mixed[..], &random].concat());
    assert!(diff.to_string().contains("1 to change"));
}

#[test]
fn a_long_value_shows_the_part_that_differs() {
    let data = |middle| format!("data: {{a: {}{middle}{}}}", "x".repeat(500), "z".repeat(500));
    let shown = &changes("v1 ConfigMap c", &data("OLD"), &data("NEW"))[1];
    assert!(shown.contains("xOLDz") && shown.contains("xNEWz") && shown.len() < 160, "{shown}");
}

#[test]
fn a_label_that_changes_everywhere_is_shown_once() {
    let objects = |version: u8, size: u8| {
        let object = |name: &str, size: u8| {
            let metadata = format!("{{name: {name}, labels: {{chart: v{version}}}}}");
            format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{size: {size}}}}}\n")
        };
        Objects::read(&[object("a", 0), object("b", size), object("c", 0)].concat(), "shop").unwrap()
    };
    let expected = r#"Objects: 0 to add, 3 to change, 0 to remove.

  ~ ConfigMap b
      ~ data.size: 1 -> 2

These labels change on several objects:

      ~ metadata.labels.chart: "v1" -> "v2" (3 objects)

These objects have no other change:

  ~ ConfigMap a
  ~ ConfigMap c"#;
    assert_eq!(Diff::between(&objects(1, 1), &objects(2, 2)).to_string(), expected);
}
