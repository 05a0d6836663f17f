//! From a release to the state: a refresh, and `moved` from rancher2.

use tf_provider::value::Value;

use super::drift::StoredValues;
use super::release::marks::{self, Secrets};
use super::release::{self, Error, Notice, ReleaseHistory, ReleaseId, globals};
use super::state::{Private, parsed_values};
use super::write_only::{self, Unseen};
use super::{App, namespace, objects, parse_app_id};
use crate::helm::constraint::Requirement;
use crate::helm::placeholders::{SecretKeys, WITHHELD};
use crate::helm::record::Status;
use crate::helm::values::{KeyPath, Values};
use crate::helm::yaml;
use crate::ownership::{ANNOTATION_PREFIX, Relation};
use crate::rancher::releases::{Revision, Revisions};
use crate::redact::logins;
use crate::terraform::input::{Text, TextMap, is_on, known, non_empty, refresh_map, string, text, text_map, texts};
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::{holding, report};
use crate::wait::{Failure, Purpose};

/// How many of a release's objects are remembered, to tell a release that has lost its App from one that is gone.
const KNOWN_OBJECTS: usize = 5;

pub async fn refresh(stored: &App, Call { provider, diags, private }: Call<'_, App>) -> Result<Option<App>, Failure> {
    let release = stored.real_location();
    // Reading the release then counts against the same limit as reading its objects.
    let api = provider.server.client.cluster(&release.cluster);
    let slot = if is_on(&stored.repair_drift) { api.request_slot().await } else { None };
    let waiter = provider.waiter(&release.cluster, format!("app {release}"), Purpose::Refresh);
    let read = |which| ReleaseHistory::wait(&waiter, &release, which);
    let mut history = read(Revisions::Current).await?;
    let mut app = stored.clone();
    private.refreshed_at = provider.plans.strict.then(|| provider.server.client.now().unix_timestamp());
    let is_just_moved = private.inherited && stored.revision.is_null();
    if is_just_moved && history.holders().has_confirmed_resource() {
        app.owner_id = holding::imported_id(diags, [(release.subject(), history.holders())]);
    }
    let me = app.hold().in_state();
    let is_foreign = history.newest().is_some_and(|newest| marks::get(newest, marks::REQUEST).is_none());
    // Without marks, it takes the whole history to tell who came last. Only the provider's own revisions tell which
    // write-only keys may be named.
    let is_unclear = !history.has_marks() && history.live().relation(&me) == Relation::NotHolding;
    if is_unclear || (is_foreign && private.write_only) {
        history = read(Revisions::All).await?;
    }
    let Some(newest) = history.installed() else {
        if !history.is_app_only() || !release::objects_remain(&waiter, &release, &private.known_objects).await? {
            return Ok(None);
        }
        report::warn(diags, [Error::AppMissing { release }]);
        return Ok(Some(app));
    };
    report::warn(diags, history.is_app_only().then(|| Notice::NoSecrets(release.clone())));
    app.first_deployed = app.hold().refresh(diags, release.subject(), &history.live());
    let may_have_begun = private.unfinished;
    private.unfinished = release::has_unfinished_work(&waiter, &release, &history, &me, may_have_begun).await?;
    let is_deployed = newest.status() == Status::Deployed;
    report::warn(diags, (private.unfinished && is_deployed).then(|| Notice::Unfinished(release.clone())));

    let unseen = write_only::refresh(&waiter, stored, private, &history).await?;
    if is_just_moved {
        app.annotations = chart_annotations(newest);
    }
    drop(slot);
    namespace::refresh(&mut app, &waiter).await?;
    if is_on(&app.repair_drift)
        && let Some(lines) = objects::find_drift(&app, provider, diags, newest).await
    {
        app.drifted_objects = texts(lines);
    }
    Ok(reflect(app, private, &release, &history, &unseen))
}

pub fn chart_annotations(revision: &Revision) -> TextMap {
    let is_shown = |(key, text): &(String, String)| !key.starts_with(ANNOTATION_PREFIX) && !logins::is_in(text);
    text_map(revision.chart.annotations.clone().into_iter().filter(is_shown))
}

/// `app` as the newest revision shows it.
pub fn reflect(
    mut app: App,
    private: &mut Private,
    release: &ReleaseId,
    history: &ReleaseHistory,
    unseen: &Unseen,
) -> Option<App> {
    let newest = history.newest()?;
    let chart = &newest.chart;
    let recorded = Secrets::recorded_in(std::slice::from_ref(newest));
    let objects = history.is_app_only().then(|| newest.objects()).flatten();
    private.known_objects = objects.into_iter().flatten().take(KNOWN_OBJECTS).collect();
    private.names_no_catalog = newest.repo().is_none();
    private.may_hold_data = release::guard::may_hold_data(newest);
    private.post_render = marks::get(newest, marks::POST_RENDER).map(str::to_owned);
    private.fixed_name = chart.fixed_name().map(str::to_owned);
    private.fixed_namespace = chart.fixed_namespace().map(str::to_owned);

    let before = StoredValues {
        plain: parsed_values(&app.values).unwrap_or_default(),
        sensitive: parsed_values(&app.sensitive_values).unwrap_or_default(),
    };
    let injected = globals::paths(newest);
    let Unseen { paths: unseen, changed } = unseen;
    let secret = &history.secrets().paths.iter().chain(&private.secret_paths).chain(unseen).cloned().collect();
    let mut now = newest
        .values
        .as_ref()
        .map_or_else(|| before.clone(), |live| before.reflecting(live, secret, unseen, &injected));
    changed.iter().for_each(|path| now.plain.set(path, WITHHELD.into()));
    now.plain = SecretKeys { secret, defaults: &history.defaults() }.hide(&now.plain, &before.plain);
    let rewrite = |text: &mut Text, before: &Values, now: &Values| {
        if now != before {
            *text = Value::Value(yaml::rewrite(text.as_deref_option().unwrap_or_default(), now));
        }
    };
    rewrite(&mut app.values, &before.plain, &now.plain);
    rewrite(&mut app.sensitive_values, &before.sensitive, &now.sensitive);

    // Built from the state's own values, so that a secret copied to another key outside Terraform cannot get in.
    let mut user = now.plain.clone().merged(&now.sensitive);
    if let Some(live) = &newest.values {
        user = globals::without_filled_blanks(&user, live, &injected);
    }
    let injected =
        newest.values.as_ref().map(|live| live.filtered(|path| injected.contains(path) && !path.overlaps(secret)));
    let registry = KeyPath::dotted(globals::REGISTRY);
    if let Some(injected) =
        injected.as_ref().filter(|_| !registry.overlaps(&user.data_paths()) && !registry.overlaps(secret))
    {
        let live = injected.get(&registry).and_then(|value| value.as_str()).unwrap_or_default();
        // A blank that stands for "unset" has to stay, since a plan that runs Helm must repeat it.
        let blank = app.system_default_registry.is_value() && text(&app.system_default_registry).is_none();
        if app.system_default_registry.is_null()
            || (string(&app.system_default_registry) != live && (private.registry_configured || !blank))
        {
            app.system_default_registry = known(live);
        }
    }
    let deployed = injected.unwrap_or_default().merged(&user).filtered(|path| !path.overlaps(unseen));
    app.deployment_values = Value::Value(yaml::to_text(&deployed));
    let may_leak = private.write_only
        || recorded.write_only
        || !unseen.is_empty()
        || (private.inherited && history.may_hide_secrets())
        || now.withholds_any(secret);
    app.notes = if may_leak { Value::Null } else { known(&newest.info.notes) };

    let satisfied =
        string(&app.chart_version).parse::<Requirement>().is_ok_and(|wanted| wanted.is_met_by(&chart.version));
    if !satisfied || !app.chart_version.is_value() {
        app.chart_version = known(&chart.version);
    }
    Some(App {
        repo_name: newest.repo().filter(|_| app.chart_path.is_null()).map_or(app.repo_name, known),
        chart_digest: marks::get(newest, marks::CHART_DIGEST).map(str::to_owned).into(),
        chart_name: known(&chart.name),
        annotations: refresh_map(&app.annotations, &chart.annotations),
        id: known(&release.to_string()),
        release_name: known(&release.name),
        release_namespace: known(&release.namespace),
        resolved_version: known(&chart.version),
        app_version: known(&chart.app_version),
        revision: Value::Value(newest.number.into()),
        status: known(newest.status().as_str()),
        ..app
    })
}

/// rancher2's attributes have our names. A refresh follows, and fills in the rest.
pub fn moved(mut app: App) -> (App, Private) {
    let release = parse_app_id(&string(&app.id)).unwrap_or_else(|_| app.typed_location());
    (app.release_namespace, app.release_name) = (known(&release.namespace), known(&release.name));
    app.resolved_version = app.chart_version.clone();
    app.project_id = non_empty(text(&app.project_id).unwrap_or_default());
    app.values = app.values.filter(|values| !values.is_empty());
    app.labels = app.labels.or(text_map([]));
    (app.with_defaults(), Private { inherited: true, ..Private::default() })
}
