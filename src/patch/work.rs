//! Patching one object, or putting its fields back.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::Value;

use super::fields::{Changes, Path, Settings};
use super::record::{self, FIELD_MANAGER, Record, Standing};
use crate::kube::drift::first_fields;
use crate::kube::fetch;
use crate::kube::unknown_kind::UnknownKind;
use crate::kube::write::merge::{conditional_patch, difference};
use crate::object::ObjectRef;
use crate::plugin::{Headline, Message, Reportable, headline};
use crate::rancher::objects::{AnyObject, ObjectPath, PlainWrite};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::redact;
use crate::wait::{
    Cause, Failure, Next, OUTDATED, Pending, Performed, Probe, Reconcile, Waiter, Written, advising_on_rights,
    reconcile,
};

const ABSENT_ADVICE: &str = "A patch never creates an object. Check its name, kind and namespace. If it comes later, name \
     what creates it in `depends_on`, or set `timeouts`, which the wait then follows.";
const RIGHTS_ADVICE: &str = "The token's user needs the rights to get and patch this object. For a Secret, it also needs to \
     create and delete Secrets in its namespace.";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Another patch already sets {field} of {object}. Set each field in only one `rancherapps_patch`.\n\nIf you renamed \
         the resource, add a `moved` block. If the other patch no longer exists, set `adopt_existing = true`."
    )]
    Clash { object: ObjectRef, field: Path },
    #[error("The cluster refused the patch of {object}: {reason}{}", advice(reason))]
    Refused { object: ObjectRef, reason: String },
}

fn advice(refusal: &str) -> &'static str {
    if refusal.contains("]") && refusal.contains(": Required value") {
        "\n\nAn item whose `name` the object does not have is added as a new one. Check the names in `yaml`."
    } else if refusal.contains("may not be specified when") || refusal.contains("may not specify more than") {
        "\n\nThe object has a field that excludes the new one. Remove it in the same patch, as in `value: null`."
    } else {
        ""
    }
}

impl Cause for Error {}

impl Reportable for Error {
    fn headline(&self) -> Headline {
        match self {
            Self::Clash { .. } => headline!("Field is patched twice"),
            Self::Refused { .. } => headline!("Object not patched"),
        }
    }
}

/// Whose fields a patch may take. It then puts back what was there before that one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Takes {
    None,
    /// Those of a create that was killed or has failed.
    Unfinished,
    /// Also those of a patch with the same text, as after a run that was killed before it saved the state.
    Identical,
    All,
}

#[derive(Clone)]
pub struct Goal<'a> {
    pub settings: &'a Settings,
    pub standing: Standing,
    pub is_write_only: bool,
    pub version: Option<i64>,
    pub takes: Takes,
}

pub struct Seen {
    at: ObjectPath,
    pub live: AnyObject,
    pub own: Option<Record>,
    rivals: Vec<Rival>,
}

/// Another patch that sets one of the same fields.
struct Rival {
    record: Record,
    field: Path,
    is_finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Write;

pub struct PatchWork<'a> {
    id: &'a str,
    object: &'a ObjectRef,
    /// `None` to put the fields back.
    goal: Option<Goal<'a>>,
    only_checks: bool,
    /// The ids whose Secrets may have become needless.
    written_over: BTreeSet<String>,
}

impl<'a> PatchWork<'a> {
    pub fn new(id: &'a str, object: &'a ObjectRef, goal: Option<Goal<'a>>) -> Self {
        Self { id, object, goal, only_checks: false, written_over: BTreeSet::new() }
    }

    /// Waits for the object, and fails if another patch stands in the way. Writes nothing.
    pub async fn check(mut self, waiter: &Waiter) -> Result<(), Failure> {
        self.only_checks = true;
        reconcile(&mut self, waiter).await?.0.map_or(Ok(()), |clash| Err(clash.into()))
    }

    pub async fn run(mut self, waiter: &Waiter) -> Result<(), Failure> {
        let (clash, seen) = reconcile(&mut self, waiter).await?;
        self.written_over.insert(self.id.to_owned());
        for (Seen { live, .. }, id) in
            seen.iter().flat_map(|seen| self.written_over.iter().map(move |id| (seen, id))).collect::<Vec<_>>()
        {
            waiter.ask(self.object.to_string(), || record::clean_up(waiter.api(), live, id)).await?;
        }
        clash.map_or(Ok(()), |clash| Err(clash.into()))
    }

    /// What would make the apply fail, if the object exists already.
    pub async fn forecast(&self, api: ClusterApi<'_>) -> Result<Option<Error>, ApiError> {
        let seen = self.look(api).await?;
        match (self.next(&seen), &seen) {
            (Next::Do(Write), Some(seen)) => match self.rehearse(api, seen, &self.undone(seen)).await {
                Err(error) if error.is_invalid_in_itself() && !self.object.is_custom() => {
                    Ok(Some(self.refused(&error)))
                }
                result => {
                    result.none_on(&[ErrorKind::Rejected, ErrorKind::Forbidden, ErrorKind::ServerError]).map(|_| None)
                }
            },
            (Next::Finish(clash), _) => Ok(clash),
            (Next::Do(Write), None) => Ok(None),
        }
    }

    /// `None` if the object does not exist, or is being deleted.
    pub async fn look(&self, api: ClusterApi<'_>) -> Result<Option<Seen>, ApiError> {
        let located = match self.goal {
            Some(_) => api.locate(self.object, "").await?,
            None => api.locate_in_any_version(self.object, "").await?,
        };
        let Some(at) = located else { return Ok(None) };
        let Some(live) = fetch::read(api, &at).await?.filter(|live| live.metadata.deletion_timestamp.is_none()) else {
            return Ok(None);
        };
        let (mut own, mut rivals) = (None, Vec::new());
        for record in record::all_on(&live).collect::<Vec<_>>() {
            let mut wanted = self.goal.iter().flat_map(|goal| &goal.settings.all).map(|setting| &setting.path);
            let shared = wanted.find(|path| record.paths.iter().any(|other| other.overlaps(path))).cloned();
            if record.id == self.id {
                own = Some(record.complete(api, &live).await?);
            } else if let Some(field) = shared {
                let is_finished = is_finished(api, &record).await?;
                rivals.push(Rival { record: record.complete(api, &live).await?, field, is_finished });
            }
        }
        Ok(Some(Seen { at, live, own, rivals }))
    }

    /// The object without this patch, and without those that it takes the place of.
    fn undone(&self, seen: &Seen) -> Value {
        let mut object = seen.live.json.clone();
        for record in seen.own.iter().chain(seen.rivals.iter().map(|rival| &rival.record)) {
            if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                annotations.remove(&record::annotation(&record.id));
            }
            record.changes.iter().for_each(|changes| changes.undo(&mut object));
        }
        object
    }

    /// What the cluster makes of `base` with the settings.
    async fn rehearse(&self, api: ClusterApi<'_>, seen: &Seen, base: &Value) -> Result<Value, ApiError> {
        let mut patched = base.clone();
        self.goal.iter().for_each(|goal| goal.settings.apply_to(&mut patched));
        let how = PlainWrite { field_manager: FIELD_MANAGER, is_strict: true, dry_run: true };
        Ok(api.merge_object(&seen.at, &difference(&seen.live.json, &patched), how).await?.json)
    }

    async fn write(&self, api: ClusterApi<'_>, seen: &Seen) -> Result<(), ApiError> {
        let mut object = self.undone(seen);
        if let Some(Goal { settings, standing, is_write_only, version, .. }) = self.goal.clone() {
            let changes = Changes::between(settings, &object, &self.rehearse(api, seen, &object).await?);
            let paths = settings.all.iter().map(|setting| setting.path.clone()).collect();
            let record = Record {
                id: self.id.to_owned(),
                standing,
                paths,
                is_write_only,
                version,
                changes: Some(changes),
                kept_in: None,
            };
            settings.apply_to(&mut object);
            let text = record.store(api, &seen.live, seen.own.as_ref()).await?;
            object["metadata"]["annotations"][record::annotation(self.id)] = text.into();
        }
        let how = PlainWrite { field_manager: FIELD_MANAGER, is_strict: true, dry_run: false };
        api.merge_object(&seen.at, &conditional_patch(&seen.live.json, &object), how).await.map(drop)
    }

    fn refused(&self, error: &ApiError) -> Error {
        // These refusals begin with the whole object.
        let start =
            ["strict decoding error", "json: cannot unmarshal"].iter().find_map(|sign| error.message.rfind(sign));
        Error::Refused { object: self.object.clone(), reason: error.message[start.unwrap_or(0)..].to_owned() }
    }
}

async fn is_finished(api: ClusterApi<'_>, other: &Record) -> Result<bool, ApiError> {
    let Standing::With(first) = &other.standing else { return Ok(other.standing == Standing::Confirmed) };
    let Some(first) = api.find(first, "").await.none_on(&[ErrorKind::Forbidden])? else { return Ok(true) };
    let mut records = first.iter().flat_map(record::all_on);
    Ok(records.any(|record| record.id == other.id && record.standing == Standing::Confirmed))
}

impl Goal<'_> {
    fn may_take(&self, rival: &Rival) -> bool {
        let is_identical = rival.record.changes.as_ref().is_some_and(|changes| changes.digest == self.settings.digest);
        let needed = match (rival.is_finished, is_identical) {
            (false, _) => Takes::Unfinished,
            (true, true) => Takes::Identical,
            (true, false) => Takes::All,
        };
        self.takes >= needed
    }

    fn is_met(&self, seen: &Seen) -> bool {
        let Some(Record { standing, is_write_only, version, changes: Some(changes), .. }) = &seen.own else {
            return false;
        };
        (standing, version, &changes.digest) == (&self.standing, &self.version, &self.settings.digest)
            && *is_write_only == self.is_write_only
            && changes.lost(&seen.live.json).is_empty()
    }
}

#[async_trait]
impl Reconcile for PatchWork<'_> {
    type Observed = Option<Seen>;
    type Step = Write;
    type End = Option<Error>;
    type Error = Failure;

    fn subject(&self) -> String {
        self.object.to_string()
    }

    async fn observe(&mut self, waiter: &Waiter) -> Result<Option<Seen>, Failure> {
        let observe = || async {
            let seen = advising_on_rights(self.look(waiter.api()).await, RIGHTS_ADVICE)?;
            if seen.is_none() && self.goal.is_some() && waiter.api().locate(self.object, "").await?.is_none() {
                let unknown = UnknownKind::of(waiter.api(), self.object).await?;
                if unknown.is_final {
                    return unknown.pending().not_ready();
                }
            }
            let why = "it does not exist";
            match seen {
                None if self.goal.is_some() && waiter.policy.budget.explicit => Pending::expected(why).not_ready(),
                None if self.goal.is_some() => Pending::uncertain(why).advising(ABSENT_ADVICE).not_ready(),
                seen => Ok(seen),
            }
        };
        waiter.until(self.object.to_string(), observe).await
    }

    fn next(&self, seen: &Option<Seen>) -> Next<Write, Option<Error>> {
        let Some(seen) = seen else { return Next::Finish(None) };
        let Some(goal) = &self.goal else {
            return if seen.own.is_some() { Next::Do(Write) } else { Next::Finish(None) };
        };
        match seen.rivals.iter().find(|rival| !goal.may_take(rival)) {
            Some(rival) => Next::Finish(Some(Error::Clash { object: seen.at.reference(), field: rival.field.clone() })),
            None if self.only_checks || (seen.rivals.is_empty() && goal.is_met(seen)) => Next::Finish(None),
            None => Next::Do(Write),
        }
    }

    async fn perform(&mut self, waiter: &Waiter, _: Write, seen: Option<Seen>) -> Result<Performed, Failure> {
        let Some(seen) = seen else { return Ok(Performed::Other) };
        let object = seen.at.reference();
        if object.is("", "Secret") {
            redact::data_of(&seen.live.json).iter().for_each(|secret| redact::text(secret));
        }
        self.written_over.extend(seen.rivals.iter().map(|rival| rival.record.id.clone()));
        let write = || async {
            match self.write(waiter.api(), &seen).await.none_on(&OUTDATED) {
                Err(error) if error.kind == ErrorKind::Rejected || error.is_refused_by_admission() => {
                    Probe::Err(self.refused(&error).into())
                }
                result => advising_on_rights(result, RIGHTS_ADVICE).map(Written::from),
            }
        };
        let written = waiter.until(object.to_string(), write).await?;
        if seen.rivals.iter().any(|rival| rival.is_finished) {
            let detail = format!(
                "This patch has taken the fields of {object} from another one. If that still exists, remove it."
            );
            waiter.warn(Message::new(headline!("Patch taken over"), detail));
        }
        let changes = seen.own.iter().flat_map(|own| &own.changes);
        let left = Vec::from_iter(changes.flat_map(|changes| changes.lost(&seen.live.json)).map(Path::to_string));
        if self.goal.is_none() && written == Written::Done && !left.is_empty() {
            let detail = format!(
                "Someone has changed these fields of {object} since the patch set them: {}.\n\nThey stay as they are, \
                 and so does the whole of a list item that the patch added and that has one of them.",
                first_fields(&left).join(", ")
            );
            waiter.warn(Message::new(headline!("Changed fields were not put back"), detail));
        }
        if seen.own.as_ref().is_some_and(|own| own.changes.is_none()) {
            let detail = format!(
                "Someone has deleted the Secret with the earlier values of {object}, so they cannot be put back."
            );
            waiter.warn(Message::new(headline!("Earlier values are lost"), detail));
        }
        Ok(written.of("a patched field"))
    }
}
