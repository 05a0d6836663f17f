//! The source imports only downwards, and never in a circle. `docs/architecture.md` shows the layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;

/// From the bottom up. Folders in one layer do not import each other.
const LAYERS: [&[&str]; 13] = [
    &["shared", "crypto", "mirror", "object"],
    &["redact"],
    &["plugin", "process"],
    &["helm"],
    &["rancher"],
    &["wait"],
    &["ownership"],
    &["kube"],
    &["terraform"],
    &["catalog", "feature", "fleet"],
    &["app", "cluster", "lookup", "manifest"],
    &["patch"],
    &["provider"],
];
/// Imports that the layers would allow: each importer, and what it must not import.
const FORBIDDEN: [(&str, &str); 12] = [
    ("app::release", "terraform"),
    ("app::runner", "terraform"),
    ("app::runner", "app::release"),
    ("catalog::index", "terraform"),
    ("fleet::rollout", "terraform"),
    ("manifest::objects", "terraform"),
    ("app", "fleet"),
    ("app", "feature"),
    ("cluster", "fleet"),
    ("cluster", "feature"),
    ("manifest", "fleet"),
    ("manifest", "feature"),
];

/// The text of each module, without its tests and comments, by its path such as `kube::guard`.
struct Source(BTreeMap<String, String>);

type Imports = BTreeMap<String, BTreeSet<String>>;

fn join(parent: &str, name: &str) -> String {
    format!("{parent}::{name}").trim_matches(':').to_owned()
}

fn is_within(module: &str, ancestor: &str) -> bool {
    module == ancestor || module.starts_with(&format!("{ancestor}::"))
}

impl Source {
    fn read(&mut self, folder: &Path, module: &str) {
        let tests = Regex::new(r"(?s)#\[cfg\([^\n]*test[^\n]*\nmod tests \{.*").unwrap();
        let comments = Regex::new(r"(?m)^\s*//.*").unwrap();
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            if name.ends_with("tests") || ["test_support", "plan_properties", "main", "lib"].contains(&name) {
                continue;
            } else if path.is_dir() {
                self.read(&path, &join(module, name));
            } else {
                let text = std::fs::read_to_string(&path).unwrap();
                let text = comments.replace_all(&tests.replace(&text, ""), "").into_owned();
                self.0.insert(if name == "mod" { module.to_owned() } else { join(module, name) }, text);
            }
        }
    }

    /// The paths from the crate's root that `pattern` finds in `module`. Its groups are a path and a list in braces.
    fn paths(&self, module: &str, pattern: &Regex) -> Vec<String> {
        let mut paths = Vec::new();
        for found in pattern.captures_iter(&self.0[module]) {
            let mut base = module.to_owned();
            for part in found[1].trim_end_matches(':').split("::") {
                base = match part {
                    "crate" => String::new(),
                    "super" => base.rsplit_once("::").map_or("", |(parent, _)| parent).to_owned(),
                    "self" => base,
                    name => join(&base, name),
                };
            }
            let members = found.get(2).map_or("", |list| list.as_str()).split(',');
            paths.extend(members.map(|member| join(&base, member.split_whitespace().next().unwrap_or_default())));
        }
        paths
    }

    /// The module that defines what `path` names. One that only passes it on with `pub use` does not count.
    fn definer(&self, path: &str, exports: &BTreeMap<&str, Vec<String>>) -> Option<String> {
        let module = self.0.keys().filter(|module| is_within(path, module)).max_by_key(|module| module.len())?;
        let name = path[module.len()..].split("::").nth(1).filter(|name| *name != "self")?;
        let is_it = |export: &&String| export.ends_with(&format!("::{name}")) && *export != path;
        match exports[module.as_str()].iter().find(is_it) {
            Some(export) => self.definer(export, exports),
            None => Some(module.clone()),
        }
    }

    fn imports(&self) -> Imports {
        let any = Regex::new(r"\b((?:\w+::)+\w*)(?:\{([^}]*)\})?").unwrap();
        let export = Regex::new(r"pub(?:\(\w+\))? use ((?:\w+::)+\w*)(?:\{([^}]*)\})?").unwrap();
        let exports: BTreeMap<_, _> =
            self.0.keys().map(|module| (module.as_str(), self.paths(module, &export))).collect();
        let of = |module: &String| {
            let mut paths = self.paths(module, &any);
            paths.retain(|path| !exports[module.as_str()].contains(path) || !is_within(path, module));
            // A module that is imported by name is then used as the start of other paths.
            let named =
                paths.iter().map(|path| path.trim_end_matches("::self")).filter(|path| self.0.contains_key(*path));
            let mut through_names = Vec::new();
            for imported in named {
                let start = join(module, imported.rsplit("::").next().unwrap()) + "::";
                through_names.extend(paths.iter().filter_map(|path| Some(join(imported, path.strip_prefix(&start)?))));
            }
            let definers = paths.iter().chain(&through_names).filter_map(|path| self.definer(path, &exports));
            definers.filter(|definer| definer != module).collect()
        };
        self.0.keys().map(|module| (module.clone(), of(module))).collect()
    }
}

fn upward(imports: &Imports) -> Vec<String> {
    let folder = |module: &str| module.split("::").next().unwrap().to_owned();
    let layer = |module: &str| {
        let found = LAYERS.iter().position(|layer| layer.contains(&folder(module).as_str()));
        found.unwrap_or_else(|| panic!("add {module} to a layer"))
    };
    let is_upward = |from: &str, to: &str| {
        (folder(from) != folder(to) && layer(from) <= layer(to))
            || FORBIDDEN.iter().any(|(importer, imported)| is_within(from, importer) && is_within(to, imported))
    };
    let all = imports.iter().flat_map(|(from, imported)| imported.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| is_upward(from, to)).map(|(from, to)| format!("{from} imports {to}")).collect()
}

/// The modules that are on a circle, or between two.
fn in_circles(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| {
            imported.iter().any(|other| before.contains_key(other)) && before.values().any(|all| all.contains(module))
        });
        if imports.len() == before.len() {
            return imports.into_keys().collect();
        }
    }
}

fn product() -> Source {
    let mut source = Source(BTreeMap::new());
    source.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "");
    source
}

#[test]
fn no_import_goes_upward_or_in_a_circle() {
    let imports = product().imports();
    assert_eq!(upward(&imports), [""; 0]);
    assert_eq!(in_circles(imports), [""; 0]);
}

#[test]
fn each_way_to_write_a_wrong_import_is_found() {
    let spellings = [
        "use crate::ownership::{Holders, decide};",
        "use crate::ownership::{\n    Holders,\n};\nuse crate::ownership::held::Work;",
        "use crate::ownership; fn f() { ownership::held::give_up() }",
        "fn f() { crate::ownership::held::give_up() }",
    ];
    for (index, spelling) in spellings.into_iter().enumerate() {
        let mut source = product();
        *source.0.get_mut("wait::pace").unwrap() += spelling;
        let imports = source.imports();
        assert!(upward(&imports).iter().any(|found| found.starts_with("wait::pace imports ownership")), "{spelling}");
        assert_eq!(in_circles(imports).contains(&"wait::pace".to_owned()), index > 0, "{spelling}");
    }
}
