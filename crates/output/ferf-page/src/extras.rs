//! What a page shows besides the tree of stacks: threads' states, and the code of the hottest functions.

use std::collections::{BTreeMap, HashSet};

use ferf_annotate::{Cost, Costs, Listing, Sources, Syntax};
use ferf_waits::{State, Waits, Waker};
use serde_json::{Value, json};

use ferf_profile::printable;
use ferf_profile::{CallTree, ThreadHistory};

/// Of how many functions the code is embedded, and at most how many instructions of each.
const MOST_FUNCTIONS: usize = 24;
const MOST_INSTRUCTIONS: usize = 1500;

#[derive(Default)]
pub struct Extras<'a> {
    /// A sentence for the top, such as a comparison's outcome.
    pub headline: Option<String>,
    /// Rows, each with a title that may be empty.
    pub verdict: Vec<(&'static str, String)>,
    pub waits: Option<(&'a Waits, &'a ThreadHistory)>,
    /// With the events that the shares are of.
    pub costs: Option<(&'a Costs, &'a [usize])>,
    /// Only with these does source text go into the page.
    pub sources: Option<&'a Sources>,
    /// Whether it opens with interpreters hidden, if it has hosted code.
    pub folds_interpreters: bool,
}

impl Extras<'_> {
    /// By tid: when each state begins, counted from the tree's first slice, and who ended it.
    pub(super) fn states(&self, tree: &CallTree) -> Value {
        let Some((waits, history)) = self.waits else { return json!({}) };
        let threads = &waits.model.threads;
        let drawn = HashSet::<i32>::from_iter(tree.threads.iter().map(|thread| thread.tid));
        let waker_name = |waker, time| match waker {
            Waker::Source(source) => source.name().to_owned(),
            Waker::Thread(index, _) => {
                let tid = threads[index as usize].tid;
                format!("{} ({tid})", printable(history.last_name(tid, time).unwrap_or_default()))
            }
        };
        let mut states = BTreeMap::<String, Vec<(u64, usize, String)>>::new();
        for (thread, track) in
            threads.iter().zip(&waits.tracks.0).filter(|(thread, _)| drawn.contains(&thread.tid))
        {
            for unbroken in track.chunk_by(|one, next| one.end == next.start) {
                let states = states.entry(thread.tid.to_string()).or_default();
                for stretch in unbroken {
                    let waker = stretch.waker.map(|waker| waker_name(waker, stretch.end)).unwrap_or_default();
                    states.push((stretch.start.saturating_sub(tree.origin), stretch.state(), waker));
                }
                let end = unbroken[unbroken.len() - 1].end;
                states.push((end.saturating_sub(tree.origin), State::Gone as usize, String::new()));
            }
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
        let whole = listing.function.own.of_all(events).weight.max(1) as f64;
        let cost =
            |instruction| events.iter().map(|&event| listing.cost(instruction, event)).sum::<Cost>().weight;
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
        let most = if listing.costs.tables.is_hosted(listing.function.id) { 0 } else { MOST_INSTRUCTIONS };
        let instructions = listing.instructions.iter().zip(shares).skip(first).take(most);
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
