//! Each recording's periods by the keys of `--sort`, and the matching of one recording's lines with another's.

use std::collections::{BTreeMap, BTreeSet};

use ferf_data::CpuMode;
use ferf_profile::matching_name;
use ferf_session::stack::{Engine, Frame, Grain, Policy, Resolver, SiteId, TextId};
use ferf_session::{Item, Verdict};
use foldhash::HashMap;

use super::options::{Key, Options};
use crate::Failure;
use crate::input::Input;

/// The text of each key.
pub type Cells = Vec<String>;

/// One event of one recording.
#[derive(Default, Clone)]
pub struct Entries {
    pub periods: BTreeMap<Cells, u64>,
    /// What the shares are of.
    pub total: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sampled {
    event: usize,
    /// `None` for what the filters leave out.
    site: Option<SiteId>,
    comm: TextId,
    tid: i32,
    cpu: u32,
}

/// Each event that has samples, by its name.
pub fn read(input: &Input, options: &Options) -> Result<Vec<(Vec<u8>, Entries)>, Failure> {
    let has = |key| options.keys.contains(&key);
    let (has_line, has_tid, has_cpu) = (has(Key::Line), has(Key::Pid), has(Key::Cpu));
    let has_comm = has_tid || has(Key::Comm);
    let grain = if has_line {
        Grain::Offset
    } else if has(Key::Symbol) {
        Grain::Function
    } else {
        Grain::Binary
    };
    let (mut session, engine) =
        (input.session()?, Engine::new(Policy { grain, lines: has_line, ..input.policy }));
    let (filter, tables) = (session.take_filter(), engine.tables());
    let add = |(resolver, sums): &mut (Resolver, HashMap<Sampled, u64>), item: &Item| {
        let verdict = filter.verdict(item)?;
        if verdict == Verdict::Dropped {
            return Ok(());
        }
        item.with_sample(|sample| {
            let frame = Frame::instruction(item.record.cpu_mode(), sample.ip);
            let key = Sampled {
                event: item.event_index().unwrap_or_default(),
                site: (verdict == Verdict::Kept).then(|| resolver.symbol_site(&item.task, frame).site),
                comm: if has_comm { tables.intern_text(item.task.comm) } else { TextId::default() },
                tid: if has_tid { item.task.tid } else { 0 },
                cpu: if has_cpu { sample.stamp.cpu } else { 0 },
            };
            let sum = sums.entry(key).or_default();
            *sum = sum.saturating_add(sample.period);
        })
    };
    let folded = session.fold(|| (engine.resolver(), HashMap::default()), add);
    folded.result?;
    let (names, mut events) =
        (ferf_text::event::event_names(&folded.summary), BTreeMap::<usize, Entries>::new());
    let text = |id| String::from_utf8_lossy(tables.text(id)).into_owned();
    for (&Sampled { event, site, comm, tid, cpu }, &period) in folded.states.iter().flat_map(|state| &state.1)
    {
        let entries = events.entry(event).or_default();
        entries.total =
            entries.total.saturating_add(if site.is_some() || !options.is_relative { period } else { 0 });
        let Some(site) = site.map(|site| tables.site(site)) else { continue };
        let frame = site.outermost();
        let cell = |key: &Key| match key {
            Key::Pid => format!("{tid:7}:{}", text(comm)),
            Key::Comm => text(comm),
            Key::Cpu => format!("{:03}", cpu as i32),
            Key::Dso => {
                site.binary.map_or("[unknown]".into(), |binary| text(tables.binary(binary).short_name))
            }
            Key::Symbol => {
                // Addresses mean nothing in another build, so a binary's unnamed code is one line.
                let name = tables.function(frame.function).name.map_or_else(|| "[unknown]".into(), text);
                format!("[{}] {name}", if site.mode == CpuMode::Kernel { 'k' } else { '.' })
            }
            Key::Line => match frame.line {
                Some(line) => {
                    format!("{}:{}", text(line.file).rsplit('/').next().unwrap_or_default(), line.number)
                }
                None => "??:0".into(),
            },
        };
        let sum = entries.periods.entry(options.keys.iter().map(cell).collect()).or_default();
        *sum = sum.saturating_add(period);
    }
    if !options.quiet {
        input.conclude(&folded.summary, &engine.tally());
    }
    std::mem::forget(folded.summary);
    Ok(events.into_iter().map(|(event, entries)| (names[event].clone(), entries)).collect())
}

/// Gives the lines of `other` the names that they have in `baseline`, where a rebuild has changed those.
pub fn rename_after(baseline: &Entries, other: &mut Entries, keys: &[Key]) {
    // By column: the one program that each side has and the other lacks.
    let renamed = Vec::from_iter(keys.iter().enumerate().map(|(column, key)| {
        let is_program = |name: &&String| {
            matches!(key, Key::Dso | Key::Comm) && !name.starts_with('[') && !name.contains(".so")
        };
        let [old, new] = [baseline, &*other].map(|side| {
            BTreeSet::from_iter(side.periods.keys().map(|cells| &cells[column]).filter(is_program))
        });
        match (&Vec::from_iter(old.difference(&new))[..], &Vec::from_iter(new.difference(&old))[..]) {
            (&[&old], &[&new]) => Some((old.clone(), new.clone())),
            _ => None,
        }
    }));
    let loosely = |cells: &Cells| {
        let cell = |((cell, key), renamed): ((&String, &Key), &Option<(String, String)>)| match renamed {
            Some((old, new)) if cell == new => old.clone(),
            _ if *key == Key::Symbol => matching_name(cell),
            _ => cell.clone(),
        };
        Vec::from_iter(cells.iter().zip(keys).zip(&renamed).map(cell))
    };
    let unmatched = baseline.periods.keys().filter(|cells| !other.periods.contains_key(*cells));
    let unmatched = BTreeMap::from_iter(unmatched.rev().map(|cells| (loosely(cells), cells)));
    for (cells, period) in std::mem::take(&mut other.periods) {
        let known = unmatched.get(&loosely(&cells)).filter(|_| !baseline.periods.contains_key(&cells));
        *other.periods.entry(known.map_or(cells, |&known| known.clone())).or_default() += period;
    }
}
