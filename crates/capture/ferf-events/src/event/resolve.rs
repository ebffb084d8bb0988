//! Gives meaning to parsed events: one name may stand for an event on each of several PMUs.

use ferf_data::Attr;
use ferf_data::attr::{event_type, flag, sample_type as field};

use super::pmu::{config_field, place};
use super::syntax::{self, Item, Spec, Term, What};
use super::{Catalog, Event, Pmu, Source, Timer, generic, set};
use crate::error::Result;
use crate::{Error, EventList, values};

/// The error says what is wrong with the event.
type Resolved<T> = std::result::Result<T, String>;

const COMMON_TERMS: &str = "config, config1, config2, config3, name, period, freq, time, call-graph, stack-size, \
                            max-stack, branch_type, inherit, no-inherit, overwrite, no-overwrite";

/// An event, and the type of its PMU if that is a core's.
type Placed = (Event, Option<u32>);

impl Catalog {
    /// The name of each event that the text of one `-e` stands for. Nothing is opened.
    pub fn names_in(&self, text: &str) -> Result<Vec<String>> {
        let events = self.resolve(&EventList { text: text.to_owned(), filters: Vec::new() })?;
        Ok(events.into_iter().map(|event| event.name).collect())
    }

    pub fn resolve_all<'a>(&self, lists: impl IntoIterator<Item = &'a EventList>) -> Result<Vec<Event>> {
        Ok(lists.into_iter().map(|list| self.resolve(list)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn resolve(&self, list: &EventList) -> Result<Vec<Event>> {
        let invalid = |text: &str, why| Error::usage(format_args!("event `{text}`: {why}"));
        let mut events = Vec::new();
        for item in syntax::list(&list.text).map_err(|why| invalid(&list.text, why))? {
            let mut placed = Vec::new();
            for spec in &item.events {
                let mut found = self.spec(spec).map_err(|why| invalid(spec.text, why))?;
                for (event, _) in &mut found {
                    event.source.written = spec.text.to_owned();
                    if event.attr.is_clock() {
                        event.source.measure_as_clock();
                    }
                    modify(event, spec.modifiers)
                        .and_then(|()| modify(event, item.modifiers))
                        .map_err(|why| invalid(spec.text, why))?;
                }
                placed.extend(found);
            }
            events.extend(group(&item, placed));
        }
        for event in events.iter_mut().filter(|_| !list.filters.is_empty()) {
            if !event.is_tracepoint() {
                return Err(invalid(&event.name, "only tracepoints can be filtered".into()));
            }
            event.filter = Some(match &list.filters[..] {
                [only] => only.clone(),
                several => format!("({})", several.join(") && (")),
            });
        }
        Ok(events)
    }

    fn spec(&self, spec: &Spec) -> Resolved<Vec<Placed>> {
        let terms = spec.terms.as_deref().unwrap_or_default();
        let plain = |name: String, attr, tracepoint| {
            let mut event = Event { name, attr, tracepoint, ..Event::default() };
            terms.iter().try_for_each(|term| self.apply(&mut event, None, term))?;
            Ok((event, None))
        };
        match spec.what {
            What::Breakpoint { address, length, access } => {
                Ok(vec![plain(spec.text.into(), breakpoint(address, length, access)?, None)?])
            }
            What::Tracepoint(system, name) => {
                let wanted = format!("{system}:{name}");
                if generic::find(system).is_some() {
                    return Err(format!(
                        "`{name}` are no modifiers; the usual ones are u, k, h, p, P, G, H, S, D"
                    ));
                }
                let tracefs = self.tracefs().map_err(|error| error.to_string())?;
                let found = tracefs.matching(system, name);
                if found.is_empty() {
                    return Err(self.unknown(&wanted));
                }
                let event = |point: (String, String)| {
                    let config = tracefs.id(&point).map_err(|error| error.to_string())?;
                    let sample_type = field::RAW | field::TIME | field::CPU | field::PERIOD;
                    let attr = Attr {
                        kind: event_type::TRACEPOINT,
                        config,
                        sample_period: 1,
                        sample_type,
                        ..Attr::default()
                    };
                    plain(format!("{}:{}", point.0, point.1), attr, Some(point))
                };
                found.into_iter().map(event).collect()
            }
            What::Name(name) if self.has_timers && Timer::named(name).is_some() => {
                let source = Source { timer: Timer::named(name), ..Source::default() };
                Ok(vec![(Event { name: spec.text.into(), source, ..Event::default() }, None)])
            }
            What::Name(name) => match generic::find(name) {
                Some((event_type::SOFTWARE, config)) => {
                    Ok(vec![plain(spec.text.into(), Attr::software(config, 0), None)?])
                }
                generic => self.on_pmus(spec, name, generic),
            },
        }
    }

    fn on_pmus(&self, spec: &Spec, name: &str, generic: Option<(u32, u64)>) -> Resolved<Vec<Placed>> {
        let mut terms = spec.terms.clone().unwrap_or_default();
        let mut pmus: Vec<_> =
            self.pmus.iter().filter(|pmu| spec.terms.is_some() && pmu.answers_to(name)).collect();
        let names_pmu = !pmus.is_empty();
        if !names_pmu {
            pmus.extend(
                self.pmus
                    .iter()
                    .filter(|pmu| if generic.is_some() { pmu.is_core } else { pmu.event(name).is_some() }),
            );
        }
        if pmus.is_empty() {
            return Err(self.unknown(name));
        }
        let written = spec
            .text
            .split_once('/')
            .and_then(|(_, rest)| Some(rest.rsplit_once('/')?.0))
            .unwrap_or_default();
        let inside = match (names_pmu, written) {
            (true, _) => written.to_owned(),
            (false, "") => name.to_owned(),
            (false, _) => format!("{name},{written}"),
        };
        if !names_pmu && generic.is_none() {
            terms.insert(0, Term { name, value: None });
        }
        let event = |pmu: &&Pmu| {
            let name = if pmus.len() > 1 {
                format!("{}/{inside}/{}", pmu.name, spec.modifiers)
            } else {
                spec.text.into()
            };
            let mut event =
                Event { name, cpus: pmu.cpus.clone(), source: Source::on(pmu), ..Event::default() };
            event.attr.kind = pmu.kind;
            if pmu.name == super::intel_pt::PMU {
                event.attr.config = super::intel_pt::default_config(pmu);
            }
            if let Some(generic) = generic.filter(|_| !names_pmu) {
                self.encode_generic(&mut event.attr, pmu, generic);
            }
            terms.iter().try_for_each(|term| self.apply(&mut event, Some(pmu), term))?;
            if event.is_tracepoint() {
                let tracefs = self.tracefs().map_err(|error| error.to_string())?;
                let has_id = |point: &_| tracefs.id(point).is_ok_and(|id| id == event.attr.config);
                event.tracepoint = tracefs.matching("*", "*").into_iter().find(has_id);
            }
            Ok((event, pmu.is_core.then_some(pmu.kind)))
        };
        pmus.iter().map(event).collect()
    }

    /// On a hybrid CPU the top half of a generic event's `config` says which PMU is meant.
    fn encode_generic(&self, attr: &mut Attr, pmu: &Pmu, (kind, config): (u32, u64)) {
        (attr.kind, attr.config) = match kind {
            event_type::RAW if self.is_hybrid() => (pmu.kind, config),
            _ if self.is_hybrid() => (kind, u64::from(pmu.kind) << 32 | config),
            _ => (kind, config),
        };
    }

    fn apply(&self, event: &mut Event, pmu: Option<&Pmu>, term: &Term) -> Resolved<()> {
        let about = |why| format!("`{}` {why}", term.name);
        if common_term(event, term).map_err(about)? {
            return Ok(());
        }
        let Some(pmu) = pmu else { return Err(about(format!("is not among the terms: {COMMON_TERMS}"))) };
        let alias = match (term.name, term.value) {
            ("event", Some(value)) if values::integer(value).is_err() => value,
            (name, _) => name,
        };
        if alias == term.name && format_term(event, pmu, term).map_err(about)? {
            return Ok(());
        }
        if let Some(encoding) = pmu.event(alias) {
            event.source.measure_as(pmu, alias);
            // A value of `?` is the user's to give, in a later term.
            for term in syntax::terms(&encoding)?.iter().filter(|term| term.value != Some("?")) {
                if term.name == "period" {
                    event.terms.suggested_period = Some(number(term)?);
                } else if !format_term(event, pmu, term)? && !common_term(event, term)? {
                    return Err(about(format!(
                        "uses the term `{}`, which {} does not describe",
                        term.name, pmu.name
                    )));
                }
            }
            return Ok(());
        }
        match generic::find(alias) {
            Some((event_type::RAW, config)) => event.attr.config = config,
            Some((kind, config)) if kind == pmu.kind => event.attr.config = config,
            Some(generic) if pmu.is_core && generic.0 != event_type::SOFTWARE => {
                self.encode_generic(&mut event.attr, pmu, generic);
            }
            _ => {
                let own = [pmu.term_names(), pmu.event_names(), vec![COMMON_TERMS.into()]].concat();
                return Err(format!(
                    "`{alias}` is not among the terms and events of {}: {}",
                    pmu.name,
                    own.join(", ")
                ));
            }
        }
        Ok(())
    }
}

/// A term without a value is 1.
fn number(term: &Term) -> Resolved<u64> {
    term.value.map_or(Ok(1), values::integer)
}

/// Applies one of the PMU's own terms, if it is one.
fn format_term(event: &mut Event, pmu: &Pmu, term: &Term) -> Resolved<bool> {
    let Some(format) = pmu.format(term.name) else { return Ok(false) };
    event.terms.own.push(term.name.to_owned());
    place(&mut event.attr, &format, number(term)?).map(|()| true)
}

/// Applies a term that every event has, if it is one.
fn common_term(event: &mut Event, term: &Term) -> Resolved<bool> {
    let text = || term.value.ok_or("needs a value");
    let truth = || number(term).map(|number| number != 0);
    let terms = &mut event.terms;
    match term.name {
        "name" => event.name = text()?.to_owned(),
        "period" => terms.period = Some(number(term)?),
        "freq" => terms.frequency = Some(number(term)?),
        "time" => terms.time = Some(truth()?),
        "call-graph" => terms.call_graph = Some(if text()? == "no" { None } else { Some(text()?.parse()?) }),
        "stack-size" => terms.stack_size = Some(values::stack_size(text()?)?),
        "max-stack" => terms.max_stack = Some(number(term)?.try_into().map_err(|_| "is too large")?),
        "branch_type" => {
            terms.branches = Some(if text()? == "no" { 0 } else { values::branch_filter(text()?)? })
        }
        "inherit" | "no-inherit" => terms.inherit = Some(truth()? == (term.name == "inherit")),
        "overwrite" | "no-overwrite" => terms.overwrite = Some(truth()? == (term.name == "overwrite")),
        "nr" | "percore" | "cpu" | "metric-id" | "ratio-to-prev" | "aux-output" | "aux-action"
        | "aux-sample-size" => {
            return Err("is a term of perf's that ferf lacks".into());
        }
        name => match config_field(&mut event.attr, name) {
            Some(field) => *field = number(term)?,
            None => return Ok(false),
        },
    }
    Ok(true)
}

fn breakpoint(address: &str, length: Option<&str>, access: Option<&str>) -> Resolved<Attr> {
    let access = access.unwrap_or("rw");
    let bp_type =
        (0..).zip(['r', 'w', 'x']).map(|(bit, letter)| u32::from(access.contains(letter)) << bit).sum();
    let usual_length = if access == "x" && cfg!(target_arch = "x86_64") { 8 } else { 4 };
    Ok(Attr {
        kind: event_type::BREAKPOINT,
        sample_period: 1,
        bp_type,
        config1: values::integer(address)?,
        config2: length.map_or(Ok(usual_length), values::integer)?,
        ..Attr::default()
    })
}

fn modify(event: &mut Event, modifiers: &str) -> Resolved<()> {
    const LEVELS: u64 = flag::EXCLUDE_USER | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
    const MACHINES: u64 = flag::EXCLUDE_HOST | flag::EXCLUDE_GUEST;
    // Naming one of a family excludes those that are not named.
    let count = |attr: &mut Attr, family: u64, exclusion: u64| {
        attr.flags = (attr.flags | if attr.has(family) { 0 } else { family }) & !exclusion;
    };
    let attr = &mut event.attr;
    let named =
        |letters: &[(char, u64)]| letters.iter().filter(|l| modifiers.contains(l.0)).map(|l| l.1).sum();
    for (family, named) in [
        (LEVELS, named(&[('u', flag::EXCLUDE_USER), ('k', flag::EXCLUDE_KERNEL), ('h', flag::EXCLUDE_HV)])),
        (MACHINES, named(&[('H', flag::EXCLUDE_HOST), ('G', flag::EXCLUDE_GUEST)])),
    ] {
        if named != 0 {
            count(attr, family, named);
        }
    }
    attr.flags |= named(&[('I', flag::EXCLUDE_IDLE), ('D', flag::PINNED), ('e', flag::EXCLUSIVE)]);
    match usize::from(attr.precise_ip()) + modifiers.matches('p').count() {
        precision @ 0..=3 => set_precision(attr, precision as u8),
        _ => return Err("the greatest precision is ppp".into()),
    }
    event.most_precise |= modifiers.contains('P');
    event.reads_counters |= modifiers.contains('S');
    event.is_weak |= modifiers.contains('W');
    match modifiers.chars().find(|&letter| "bRX".contains(letter)) {
        Some(letter) => Err(format!("ferf lacks the modifier `{letter}`")),
        None => Ok(()),
    }
}

pub fn set_precision(attr: &mut Attr, precision: u8) {
    set(&mut attr.flags, flag::PRECISE_IP_LOW, precision & 1 != 0);
    set(&mut attr.flags, flag::PRECISE_IP_HIGH, precision & 2 != 0);
}

/// Makes one group for each kind of core, since no group can span them. Other events join the first.
fn group(item: &Item, mut placed: Vec<Placed>) -> Vec<Event> {
    let Some(name) = item.group else { return placed.into_iter().map(|(event, _)| event).collect() };
    let cores: Vec<_> = placed.iter().filter_map(|(_, core)| *core).collect();
    let rank = |core: &Option<u32>| cores.iter().position(|kind| Some(*kind) == *core).unwrap_or(0);
    placed.sort_by_key(|(_, core)| rank(core));
    for group in placed.chunk_by_mut(|a, b| rank(&a.1) == rank(&b.1)) {
        let cpus = group.iter().find_map(|(event, _)| event.cpus.clone());
        for (index, (event, _)) in group.iter_mut().enumerate() {
            (event.is_member, event.group_name, event.cpus) = (index > 0, name.to_owned(), cpus.clone());
            if event.is_member {
                event.attr.flags &= !(flag::PINNED | flag::EXCLUSIVE);
            }
        }
    }
    placed.into_iter().map(|(event, _)| event).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two kinds of core and two memory controllers, as on Alder Lake.
    const HYBRID: [(&str, &str); 15] = [
        ("cpu_core/type", "4"),
        ("cpu_core/cpus", "0-3"),
        ("cpu_core/format/event", "config:0-7,32-35"),
        ("cpu_core/format/umask", "config:8-15"),
        ("cpu_core/format/ldlat", "config1:0-15"),
        ("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("cpu_atom/type", "10"),
        ("cpu_atom/cpus", "4-7"),
        ("uncore_imc_0/type", "20"),
        ("uncore_imc_0/cpumask", "0"),
        ("uncore_imc_0/format/event", "config:0-7"),
        ("uncore_imc_1/type", "21"),
        ("uncore_imc_1/cpumask", "0"),
        ("uncore_imc_1/format/event", "config:0-7"),
        ("software/type", "1"),
    ];

    fn resolve(text: &str) -> Resolved<Vec<Event>> {
        let (_folder, catalog) = crate::event::machine(&HYBRID);
        let list = EventList { text: text.into(), filters: Vec::new() };
        catalog.resolve(&list).map_err(|error| error.to_string())
    }

    fn summary(text: &str) -> Vec<String> {
        let line = |event: Event| {
            let cpus = event.cpus.map_or("all".into(), |cpus| cpus.to_string());
            let indent = if event.is_member { "+ " } else { "" };
            format!("{indent}{} {}:{:#x} on {cpus}", event.name, event.attr.kind, event.attr.config)
        };
        resolve(text).unwrap().into_iter().map(line).collect()
    }

    #[test]
    fn generic_events_open_on_each_kind_of_core() {
        assert_eq!(
            summary("cycles:u"),
            ["cpu_atom/cycles/u 0:0xa00000000 on 4-7", "cpu_core/cycles/u 0:0x400000000 on 0-3"]
        );
        assert_eq!(summary("r1a8"), ["cpu_atom/r1a8/ 10:0x1a8 on 4-7", "cpu_core/r1a8/ 4:0x1a8 on 0-3"]);
        assert_eq!(
            summary("cpu_core/LLC-store-misses/"),
            ["cpu_core/LLC-store-misses/ 3:0x400010102 on 0-3"]
        );
    }

    #[test]
    fn groups_are_split_by_kind_of_core() {
        assert_eq!(
            summary("{cycles,faults,instructions}"),
            [
                "cpu_atom/cycles/ 0:0xa00000000 on 4-7",
                "+ faults 1:0x2 on 4-7",
                "+ cpu_atom/instructions/ 0:0xa00000001 on 4-7",
                "cpu_core/cycles/ 0:0x400000000 on 0-3",
                "+ cpu_core/instructions/ 0:0x400000001 on 0-3",
            ]
        );
    }

    #[test]
    fn terms_follow_the_pmus_formats() {
        assert_eq!(summary("cpu_core/event=0x1c2,umask=3,name=x/"), ["x 4:0x1000003c2 on 0-3"]);
        assert_eq!(
            summary("imc/event=4/"),
            ["uncore_imc_0/event=4/ 20:0x4 on 0", "uncore_imc_1/event=4/ 21:0x4 on 0"]
        );
        let loads = &resolve("mem-loads/ldlat=30/pp").unwrap()[0].attr;
        assert_eq!((loads.config, loads.config1, loads.precise_ip()), (0x1cd, 30, 2));
    }

    #[test]
    fn mistakes_say_what_would_do() {
        for (text, expected) in [
            ("cylces", "did you mean cycles?"),
            ("cpu_core/umask=256/", "`umask` is at most 0xff"),
            ("cpu_core/evnt=1/", "event, ldlat, umask, mem-loads"),
            ("cycles:pppp", "greatest precision"),
            ("cycles:x", "no modifiers"),
            ("INST_RETIRED.ANY", "cpu/event=N,umask=N/"),
        ] {
            let error = resolve(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
