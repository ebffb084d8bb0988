//! Each recording's periods by the keys of `--sort`.

use std::collections::BTreeMap;

use ferf_compare::diff::{Entries, Key};
use ferf_data::CpuMode;
use ferf_session::stack::{Engine, Frame, Grain, Policy, Resolver, SiteId, TextId};
use ferf_session::{Item, Verdict};
use foldhash::HashMap;

use super::options::Options;
use crate::Failure;
use crate::input::Input;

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
    let has = |key| options.table.keys.contains(&key);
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
        let sum = entries.periods.entry(options.table.keys.iter().map(cell).collect()).or_default();
        *sum = sum.saturating_add(period);
    }
    if !options.table.quiet {
        input.conclude(&folded.summary, &engine.tally());
    }
    std::mem::forget(folded.summary);
    Ok(events.into_iter().map(|(event, entries)| (names[event].clone(), entries)).collect())
}
