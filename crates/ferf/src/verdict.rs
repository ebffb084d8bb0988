//! The verdict: where a recording's elapsed time went, and how far to trust that, in about ten lines.

use std::collections::BTreeMap;

use ferf_annotate::{Costs, Needs};
use ferf_data::Loss;
use ferf_session::Summary;
use ferf_session::stack::Tally;
use ferf_text::{duration, shortened};
use ferf_waits::{Model, Split};
use serde_json::{Value, json};

use crate::annotated::Annotated;
use crate::elapsed::Waits;
use crate::input::Input;
use crate::showing::Showing;
use crate::{Failure, diagnostics, gaps};
use ferf_text::percent;

/// How many functions, lines and waits it names.
const MOST: usize = 3;
/// A share of cut stacks or of samples without a name that is smaller than this changes no answer.
const NEGLIGIBLE: f64 = 1.0;

/// Nanoseconds that the kernel spends on a wait and its wake-up if both have stacks, as `ferf-bench waits` measures it.
const COST_OF_A_WAIT: u64 = 10_000;

struct Entry {
    name: String,
    /// A function's binary, a line's function, or a wait's waker.
    detail: String,
    percent: f64,
}

pub struct Verdict {
    elapsed: u64,
    /// `None` without context switches.
    split: Option<Split>,
    knows_wakes: bool,
    event: String,
    /// The indices of that event on each kind of core.
    pub events: Vec<usize>,
    samples: u64,
    loss: Loss,
    functions: Vec<Entry>,
    lines: Vec<Entry>,
    waits: Vec<Entry>,
    /// Each with its remedy.
    doubts: Vec<String>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The period, the place and the function of the lines of the hottest functions, the costliest first.
fn hottest_lines(costs: &Costs, events: &[usize]) -> Vec<(u64, String, String)> {
    let mut periods = BTreeMap::new();
    // No later function can have a line with a share worth naming.
    for function in costs.ranked(events).into_iter().take((100.0 / NEGLIGIBLE) as usize) {
        let Some(code) = costs.tables.code(function.id) else { continue };
        for (line, sums) in
            function.instructions.iter().filter_map(|(&offset, sums)| code.own_line(offset).zip(Some(sums)))
        {
            let key = (format!("{}:{}", text(line.file), line.line), text(&costs.name(function.id)));
            *periods.entry(key).or_insert(0u64) += sums.of_all(events).period;
        }
    }
    let mut lines =
        Vec::from_iter(periods.into_iter().map(|((place, function), period)| (period, place, function)));
    lines.sort_by_key(|line| std::cmp::Reverse(line.0));
    lines
}

impl Verdict {
    /// It reads the recording more than once.
    pub fn of(input: &Input) -> Result<Verdict, Failure> {
        let input = &input.for_running_time();
        let waits = Waits::read(input)?;
        let annotated = Annotated::read(input, &Showing::default(), Needs::Lines)?;
        Verdict::from(input, Some(&waits), &annotated, (&annotated.summary, &annotated.tally))
    }

    /// `annotated` is of the samples as they were recorded. `stacks` tells how a reading of their stacks went.
    pub fn from(
        input: &Input,
        waits: Option<&Waits>,
        annotated: &Annotated,
        stacks: (&Summary, &Tally),
    ) -> Result<Verdict, Failure> {
        let mut timeless = Model::default();
        (timeless.start, timeless.end) = annotated.summary.header.features.sample_times().unwrap_or_default();
        let (model, costs, filter) =
            (waits.map_or(&timeless, |waits| &waits.model), &annotated.costs, &input.filter);
        let split = model.split(|thread| {
            filter.pids.as_ref().is_none_or(|pids| pids.contains(&thread.pid))
                && filter.tids.as_ref().is_none_or(|tids| tids.contains(&thread.tid))
                && filter.comms.as_ref().is_none_or(|comms| comms.contains(&thread.name))
        });
        let names = ferf_text::event::event_names(&annotated.summary);
        let events = ferf_profile::main_events(&names, |event| costs.all.of(event).samples != 0);
        let all = costs.all.of_all(&events);
        let share = |sums: &ferf_annotate::Sums| percent(sums.of_all(&events).period, all.period);
        let functions = costs.ranked(&events).into_iter().map(|function| Entry {
            name: text(&costs.name(function.id)),
            detail: text(costs.binary_name(function.id)),
            percent: share(&function.own),
        });
        let lines = hottest_lines(costs, &events).into_iter().map(|(period, name, detail)| Entry {
            name,
            detail,
            percent: percent(period, all.period),
        });
        let waits = waits.filter(|_| model.contents.explained_waits != 0);
        let pairs = waits.map(|waits| crate::elapsed::pairs(input, waits)).transpose()?.unwrap_or_default();
        let blocked = pairs.iter().map(|pair| pair.nanoseconds).sum();
        let pairs = pairs.iter().map(|pair| Entry {
            name: pair.waiter.text(4),
            detail: if !model.contents.knows_wakes { String::new() } else { pair.waker.text(4) },
            percent: percent(pair.nanoseconds, blocked),
        });
        let top = |entries: &mut dyn Iterator<Item = Entry>| {
            entries.take(MOST).filter(|it| it.percent >= NEGLIGIBLE).collect()
        };
        let mut verdict = Verdict {
            elapsed: if split.total() == 0 { model.end.saturating_sub(model.start) } else { split.total() },
            split: (split.total() != 0).then_some(split),
            knows_wakes: model.contents.knows_wakes,
            event: events
                .first()
                .map(|&event| ferf_profile::without_kernel_addresses(&text(&names[event])))
                .unwrap_or_default(),
            events: events.clone(),
            samples: all.samples,
            loss: annotated.summary.loss(),
            functions: top(&mut { functions }),
            lines: top(&mut { lines }),
            waits: top(&mut { pairs }),
            doubts: Vec::new(),
        };
        let named: f64 = costs
            .functions
            .iter()
            .filter(|it| costs.tables.name(it.id).is_some())
            .map(|it| share(&it.own))
            .sum();
        verdict.doubts = verdict.doubts(stacks, if all.samples == 0 { 0.0 } else { 100.0 - named });
        let overhead = percent(model.contents.explained_waits * COST_OF_A_WAIT, split.running).min(100.0);
        if model.contents.knows_wakes && overhead >= 10.0 {
            verdict.doubts.push(format!(
                "recording {} waits, at about {} each, may be {overhead:.0}% of the running time; leave out --wall to time the code",
                model.contents.explained_waits,
                duration(COST_OF_A_WAIT)
            ));
        }
        Ok(verdict)
    }

    fn doubts(&self, (summary, tally): (&Summary, &Tally), unnamed: f64) -> Vec<String> {
        let mut doubts = Vec::from_iter(summary.warnings.iter().map(ToString::to_string));
        if self.loss.lost != 0 {
            doubts.push(diagnostics::lost(self.loss));
        }
        doubts.extend(diagnostics::privileged(&summary.privileged_programs));
        if self.samples < 100 {
            doubts.push(format!(
                "{} samples make shares rough; record for longer, or at a higher frequency (-F)",
                self.samples
            ));
        }
        if percent(tally.cut_stacks(), tally.stacks) >= NEGLIGIBLE {
            doubts.push(
                gaps::cut_short(tally, false)
                    .iter()
                    .take(2)
                    .map(|line| line.trim())
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
        let missing = gaps::unnamed(summary, false);
        let (lineless, nameless): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|gap| gap.starts_with("no source lines"));
        if unnamed >= NEGLIGIBLE {
            let why = nameless.first().map(|gap| format!(": {gap}")).unwrap_or_default();
            doubts.push(format!("{unnamed:.1}% of samples have no function's name{why}"));
        }
        doubts.extend(lineless.into_iter().filter(|_| self.lines.is_empty()));
        match self.split {
            None => doubts.push("waiting is not known; record with --wall".into()),
            Some(split)
                if self.waits.is_empty() && percent(split.asleep + split.in_io, self.elapsed) >= 10.0 =>
            {
                doubts.push("waits have no stacks; record with --wall to see where it sleeps".into())
            }
            Some(_) => {}
        }
        doubts
    }

    pub fn text(&self) -> String {
        self.rows().iter().map(|(title, row)| format!("{title:10} {row}\n")).collect()
    }

    /// Each with its title, which is empty where it is that of the row before.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![("Elapsed", duration(self.elapsed))];
        if let Some(Split { running, runnable, in_io, asleep, unknown }) = self.split {
            let parts = [
                (running, "running"),
                (runnable, "waiting for a CPU"),
                (asleep, "asleep"),
                (in_io, "in I/O"),
                (unknown, "unknown"),
            ];
            let parts = parts.iter().enumerate().filter(|(index, part)| *index < 3 || part.0 != 0);
            let parts =
                parts.map(|(_, (time, state))| format!("{:.0}% {state}", percent(*time, self.elapsed)));
            rows[0].1 += &format!(": {}", Vec::from_iter(parts).join(", "));
        }
        for (title, entries) in
            [("Functions", &self.functions), ("Lines", &self.lines), ("Waits", &self.waits)]
        {
            for (index, Entry { name, detail, percent }) in entries.iter().enumerate() {
                let row = match title {
                    "Functions" => format!("{name} ({detail})"),
                    "Lines" => format!("{} in {detail}", name.rsplit('/').next().unwrap_or_default()),
                    _ if detail.is_empty() => name.clone(),
                    _ => format!("{name}, woken by {detail}"),
                };
                rows.push((
                    if index == 0 { title } else { "" },
                    format!("{percent:5.1}%  {}", shortened(&row)),
                ));
            }
        }
        let sound =
            format!("{} samples of {}, none lost; stacks and names are whole", self.samples, self.event);
        let doubts = if self.doubts.is_empty() { std::slice::from_ref(&sound) } else { &self.doubts };
        rows.extend(
            doubts
                .iter()
                .enumerate()
                .map(|(index, doubt)| (if index == 0 { "Trust" } else { "" }, doubt.clone())),
        );
        rows
    }

    pub fn json(&self) -> Value {
        let list = |entries: &[Entry], name: &str, detail: &str| {
            Vec::from_iter(
                entries.iter().map(|it| json!({ name: it.name, detail: it.detail, "percent": it.percent })),
            )
        };
        let split = self.split.map(|split| {
            json!({
                "running_ns": split.running, "waiting_for_cpu_ns": split.runnable, "asleep_ns": split.asleep,
                "in_io_ns": split.in_io, "unknown_ns": split.unknown, "knows_wake_ups": self.knows_wakes,
            })
        });
        json!({
            "elapsed_ns": self.elapsed, "split": split, "event": self.event, "samples": self.samples,
            "lost_samples": self.loss.lost, "functions": list(&self.functions, "name", "binary"),
            "lines": list(&self.lines, "line", "function"), "waits": list(&self.waits, "stack", "waker"),
            "doubts": self.doubts,
        })
    }
}
