//! What a page shows besides the tree of stacks: threads' states, and the code of the hottest functions.

use std::collections::{BTreeMap, HashSet};

use ferf_annotate::{Cost, Costs, Listing, Sources, Syntax};
use ferf_waits::{Model, State, Waker};
use serde_json::{Value, json};

use ferf_profile::Profile;
use ferf_profile::printable;

/// Of how many functions the code is embedded, and at most how many instructions of each.
const MOST_FUNCTIONS: usize = 24;
const MOST_INSTRUCTIONS: usize = 1500;
/// How many spans all threads have together, at most.
const MOST_SPANS: usize = 100_000;

#[derive(Default)]
pub struct Extras<'a> {
    /// A sentence for the top, such as a comparison's outcome.
    pub headline: Option<String>,
    /// Rows, each with a title that may be empty.
    pub verdict: Vec<(&'static str, String)>,
    pub model: Option<&'a Model>,
    /// With the events that the shares are of.
    pub costs: Option<(&'a Costs, &'a [usize])>,
    /// Only with these does source text go into the page.
    pub sources: Option<&'a Sources>,
}

impl Extras<'_> {
    /// By tid: when each state begins, counted from the profile's first slice. A run of short spans becomes one, in
    /// the state that most of it has.
    pub(super) fn states(&self, profile: &Profile) -> Value {
        let Some(model) = self.model else { return json!({}) };
        let tids = HashSet::<i32>::from_iter(profile.threads.iter().map(|thread| thread.tid));
        let threads =
            Vec::from_iter(model.threads.iter().filter(|it| tids.contains(&it.tid) && !it.spans.is_empty()));
        let shortest = (model.end - model.start) / (MOST_SPANS / threads.len().max(1)).clamp(1, 2000) as u64;
        let origin = profile.first >> profile.slice_bits << profile.slice_bits;
        let name = |waker| match waker {
            Waker::Source(source) => source.name().to_owned(),
            Waker::Thread(index, _) => format!(
                "{} ({})",
                printable(&model.threads[index as usize].name),
                model.threads[index as usize].tid
            ),
        };
        let mut states = BTreeMap::<String, Vec<(u64, usize, String)>>::new();
        for thread in threads {
            let (spans, mut rest) = (states.entry(thread.tid.to_string()).or_default(), &thread.spans[..]);
            while let Some(first) = rest.first() {
                let is_short = |span: &&ferf_waits::Span| {
                    span.end - span.start < shortest && span.start - first.start < shortest
                };
                let (run, later) = rest.split_at(rest.iter().take_while(is_short).count().max(1));
                let mut times = [0; State::Gone as usize];
                run.iter().for_each(|span| times[span.state as usize] += span.end - span.start);
                let state = (0..times.len()).max_by_key(|&state| times[state]).unwrap_or(0);
                let waker = first.waker.filter(|_| run.len() == 1).map(name).unwrap_or_default();
                spans.push((first.start.saturating_sub(origin), state, waker));
                rest = later;
            }
            spans.extend(
                thread
                    .spans
                    .last()
                    .map(|last| (last.end.saturating_sub(origin), State::Gone as usize, String::new())),
            );
        }
        json!(states)
    }

    pub(super) fn code(&self) -> Value {
        let Some((costs, events)) = self.costs else { return json!([]) };
        let hottest = costs.ranked(events).into_iter().take(MOST_FUNCTIONS);
        hottest
            .map(|function| self.describe(&Listing::of(costs, function, Syntax::default(), true), events))
            .collect()
    }

    fn describe(&self, listing: &Listing, events: &[usize]) -> Value {
        let whole = listing.function.own.of_all(events).period.max(1) as f64;
        let cost =
            |instruction| events.iter().map(|&event| listing.cost(instruction, event)).sum::<Cost>().period;
        let shares = Vec::from_iter(
            listing.instructions.iter().map(|instruction| 100.0 * cost(instruction) as f64 / whole),
        );
        let mut by_line = BTreeMap::new();
        for (line, share) in
            listing.instructions.iter().zip(&shares).filter_map(|(it, share)| it.own_line().zip(Some(share)))
        {
            *by_line.entry((line.file, line.line)).or_insert(0.0) += share;
        }
        let mut notes = Vec::from_iter(listing.lack.clone());
        match (by_line.is_empty(), self.sources) {
            (true, _) => {
                notes.push("It has no source lines: build with -g, or install its debug package.".into())
            }
            (_, None) => notes
                .push("Pages get shared, so this one has no source text. To add it, pass --sources.".into()),
            _ => {}
        }
        let lines = Vec::from_iter(by_line.into_iter().map(|((file, line), share)| {
            let source = self.sources.map(|sources| sources.find(&listing.code, file));
            notes.extend(source.as_ref().and_then(|found| found.as_ref().err()).map(ToString::to_string));
            let text = source.and_then(|found| found.ok()?.line(line)).unwrap_or_default();
            (
                share,
                format!("{}:{line}", printable(file.rsplit(|&byte| byte == b'/').next().unwrap_or_default())),
                text,
            )
        }));
        notes.dedup();
        // Of a very long function, the part around its hottest instruction.
        let hottest =
            (0..shares.len()).max_by(|&one, &other| shares[one].total_cmp(&shares[other])).unwrap_or(0);
        let first =
            hottest.saturating_sub(MOST_INSTRUCTIONS / 2).min(shares.len().saturating_sub(MOST_INSTRUCTIONS));
        let part = "It is long, so only its hottest part is here. `ferf annotate` shows all of it.";
        notes.extend((shares.len() > MOST_INSTRUCTIONS).then(|| part.into()));
        let instructions = listing.instructions.iter().zip(shares).skip(first).take(MOST_INSTRUCTIONS);
        let instructions = instructions.map(|(instruction, share)| {
            let (address, text) = listing.shareable(instruction);
            (share, format!("{address:x}"), text)
        });
        if listing.code.binary.is_kernel {
            let hidden = "Pages get shared, so this one has offsets into the function, and none of the kernel's addresses.";
            notes.push(hidden.into());
        }
        json!({
            "name": printable(&listing.costs.name(listing.function.id)), "binary": printable(&listing.code.binary.name),
            "notes": notes, "lines": lines, "instructions": Vec::from_iter(instructions),
        })
    }
}
