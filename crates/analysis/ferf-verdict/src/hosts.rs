//! Which names of a hosted language a profile lacks, and why.

use std::collections::{BTreeMap, BTreeSet};

use ferf_data::hosted::{self, Runtime, Status};
use ferf_profile::{Cost, Reading, Series, percent};
use ferf_session::stack::{Interpreter, Language, SiteId, Tables};
use foldhash::HashMap;

use crate::Doubt;

/// In percent: an interpreter with less of the time is not what was being profiled, and so few unread stacks change no
/// answer.
const LEAST_INTERPRETED: f64 = 5.0;
const LEAST_UNREAD: f64 = 1.0;

/// Why a language's functions are missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unhosted {
    /// The recorder was not asked to read runtimes, or this one had not been told to write a map.
    NotRecorded,
    UnknownRuntime,
    UnknownVersion,
    Forbidden,
}

/// What a frame says of its stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Interpreter(Interpreter),
    Function(Language),
    NotRead,
}

fn sign_of(tables: &Tables, id: SiteId) -> Option<Sign> {
    let site = tables.site(id);
    let language = tables.language(id);
    match tables.name(site.outermost().function) {
        Some(name) if name == hosted::NOT_READ.as_bytes() => Some(Sign::NotRead),
        _ if language.is_hosted() => Some(Sign::Function(language)),
        _ => Interpreter::in_file(&tables.binary(site.binary?).name).map(Sign::Interpreter),
    }
}

/// The weight of the stacks that have each sign.
fn weights(reading: &Reading, series: &Series) -> BTreeMap<Sign, u64> {
    let tables = reading.profile.tables();
    let mut known = HashMap::default();
    let mut weights = BTreeMap::<Sign, u64>::new();
    let mut add = |sites: &mut dyn Iterator<Item = SiteId>, cost: Cost| {
        let signs = sites.filter_map(|site| *known.entry(site).or_insert_with(|| sign_of(tables, site)));
        for sign in BTreeSet::from_iter(signs) {
            let weight = weights.entry(sign).or_default();
            *weight = weight.saturating_add(cost.weight);
        }
    };
    let profile = &reading.profile;
    if profile.detail().instructions {
        for (_, site, _, cost) in
            profile.instructions().filter(|(measure, ..)| series.measures.contains(measure))
        {
            add(&mut [site].into_iter(), cost);
        }
    } else {
        for (key, cell) in profile.cells().filter(|(key, _)| series.measures.contains(&key.measure)) {
            add(&mut key.stack.sites(tables), cell.cost);
        }
    }
    weights
}

/// Whether any process of the recording had an interpreter.
pub(crate) fn has_hosts(reading: &Reading) -> bool {
    reading
        .summary
        .dsos
        .iter()
        .any(|dso| dso.hosted().is_some() || Interpreter::in_file(dso.name()).is_some())
}

pub(crate) fn doubts(reading: &Reading, series: &Series) -> Vec<Doubt> {
    let definitions =
        reading.summary.dsos.iter().filter_map(|dso| dso.hosted()).flat_map(|all| all.definitions());
    let notes = BTreeSet::from_iter(definitions.filter_map(|definition| definition.as_note()));
    let mut doubts = Vec::new();
    for &(runtime, status) in &notes {
        let interpreter = interpreter_of(runtime);
        match status {
            Status::Read => {}
            Status::CoarseLines => doubts.push(Doubt::CoarseLines(interpreter)),
            Status::UnknownVersion => doubts.push(Doubt::Unhosted(interpreter, Unhosted::UnknownVersion)),
            Status::Forbidden => doubts.push(Doubt::Unhosted(interpreter, Unhosted::Forbidden)),
        }
    }
    let late = percent(reading.tally.read_late, reading.tally.stacks);
    if late >= LEAST_INTERPRETED {
        doubts.push(Doubt::LateFrames { percent: late });
    }
    let weights = weights(reading, series);
    for (&sign, &weight) in &weights {
        let percent = percent(weight, series.total.weight);
        match sign {
            Sign::NotRead if percent >= LEAST_UNREAD => doubts.push(Doubt::UnreadFrames { percent }),
            Sign::Interpreter(interpreter) if percent >= LEAST_INTERPRETED => {
                let is_noted = notes.iter().any(|&(runtime, _)| interpreter_of(runtime) == interpreter);
                match interpreter.language() {
                    None => doubts.push(Doubt::Unhosted(interpreter, Unhosted::UnknownRuntime)),
                    Some(language) if is_noted || weights.contains_key(&Sign::Function(language)) => {}
                    Some(_) => doubts.push(Doubt::Unhosted(interpreter, Unhosted::NotRecorded)),
                }
            }
            _ => {}
        }
    }
    doubts
}

impl Doubt {
    /// Those that say why a language has no lines, or only rough ones.
    pub fn of_hosted_lines(reading: &Reading) -> Vec<Doubt> {
        if !has_hosts(reading) {
            return Vec::new();
        }
        let mut all = reading.profile.series().first().map_or(Vec::new(), |series| doubts(reading, series));
        all.retain(|doubt| matches!(doubt, Doubt::Unhosted(..) | Doubt::CoarseLines(_)));
        all
    }
}

fn interpreter_of(runtime: Runtime) -> Interpreter {
    match runtime {
        Runtime::Python => Interpreter::Python,
        Runtime::Jvm => Interpreter::Jvm,
        Runtime::V8 => Interpreter::Node,
        Runtime::DotNet => Interpreter::DotNet,
    }
}
