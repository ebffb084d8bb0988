//! The verdict as rows and as JSON, and the list of `--wakers`.

use ferf_profile::{Function, Series, printable};
use ferf_verdict::{FunctionShare, LineShare, Verdict};
use ferf_waits::State;
use ferf_waits::wakers::{Pair, Side};
use serde_json::{Value, json};

use crate::doubts::Sentence;
use crate::{duration, percent, put, short_name, shortened};

/// How many functions of a wait's stack the verdict has.
const FRAMES: usize = 4;

/// One side of a wait as a line, with at most `frames` functions, each as `spell` gives it.
fn side_text(Side { thread, functions }: &Side, frames: usize, spell: fn(&str) -> String) -> String {
    let more = if functions.len() > frames { " < ..." } else { "" };
    let stack = Vec::from_iter(functions.iter().take(frames).map(|name| spell(name))).join(" < ");
    match thread {
        None => functions.concat(),
        Some(thread) if functions.is_empty() => format!("{thread} (no stack)"),
        Some(thread) => format!("{thread}: {stack}{more}"),
    }
}

/// `ferf report --wakers`: the pairs that have at least `least_percent` of the time.
pub fn wakers(pairs: &[Pair], frames: usize, least_percent: f64) -> Vec<u8> {
    let total = pairs.iter().map(|pair| pair.cost.weight).sum();
    let mut out = Vec::new();
    put!(
        &mut out,
        "# Threads were blocked for {} in all. Stacks start at the innermost function.\n",
        duration(total)
    );
    put!(&mut out, "#\n#  Share        Time\n#\n");
    for Pair { waiter, waker, cost, .. } in pairs {
        let share = percent(cost.weight, total);
        if share >= least_percent {
            put!(
                &mut out,
                "{share:7.2}%  {:>10}  {}\n",
                duration(cost.weight),
                side_text(waiter, frames, short_name)
            );
            put!(&mut out, "{:>20}  {}\n\n", "woken by", side_text(waker, frames, short_name));
        }
    }
    out
}

pub fn text(verdict: &Verdict) -> String {
    rows(verdict).iter().map(|(title, row)| format!("{title:10} {row}\n")).collect()
}

/// Each with its title, which is empty where it is that of the row before.
pub fn rows(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let with_share = |share: f64, row: String| format!("{share:5.1}%  {}", shortened(&row));
    let functions = verdict.functions.iter().map(|share| with_share(share.percent, function_row(share)));
    let lines = verdict.lines.iter().map(|LineShare { file, line, function, percent }| {
        with_share(*percent, format!("{}:{line} in {function}", file.rsplit('/').next().unwrap_or_default()))
    });
    let waits = verdict.waits.iter().map(|(pair, share)| {
        let woken = if verdict.knows_wakes {
            format!(", woken by {}", side_text(&pair.waker, FRAMES, short_name))
        } else {
            String::new()
        };
        with_share(*share, side_text(&pair.waiter, FRAMES, short_name) + &woken)
    });
    let mut trust = Vec::from_iter(verdict.doubts.iter().map(|doubt| Sentence(doubt).to_string()));
    if trust.is_empty() {
        trust.push(format!(
            "{} samples of {}, none lost; stacks and names are whole",
            verdict.samples, verdict.event
        ));
    }
    let mut rows = Vec::new();
    for (title, texts) in [
        ("Elapsed", vec![elapsed_row(verdict)]),
        ("Measure", measure_rows(verdict)),
        ("Functions", functions.collect()),
        ("Lines", lines.collect()),
        ("Waits", waits.collect()),
        ("Trust", trust),
    ] {
        rows.extend([title].into_iter().chain(std::iter::repeat("")).zip(texts));
    }
    rows
}

fn elapsed_row(verdict: &Verdict) -> String {
    let Some(split) = verdict.split else { return duration(verdict.elapsed) };
    let mut states = vec![State::Running, State::Runnable, State::Asleep];
    states.extend([State::InIo, State::Unknown].into_iter().filter(|&state| split.of(state) != 0));
    let part = |state: State| format!("{:.0}% {}", percent(split.of(state), verdict.elapsed), state.name());
    format!("{}: {}", duration(verdict.elapsed), Vec::from_iter(states.into_iter().map(part)).join(", "))
}

/// What the shares are of, unless that is the time of the only event.
fn measure_rows(verdict: &Verdict) -> Vec<String> {
    let Some(measure) = &verdict.measure else { return Vec::new() };
    let samples = |series: &Series| format!("{} ({} samples)", series.label(), series.total.count);
    let mut rows = Vec::new();
    if verdict.is_of_elapsed_time {
        let over = if measure.measure.is_wall_time { " over all threads" } else { "" };
        let but = if verdict.waits.is_empty() { "" } else { ", but those of Waits are of the blocked time" };
        rows.push(format!(
            "{}, {}{over}; shares are of that, waiting included{but}",
            measure.name,
            duration(measure.total.weight)
        ));
    } else if !verdict.other_events.is_empty() {
        let others = Vec::from_iter(verdict.other_events.iter().map(samples)).join(", ");
        rows.push(samples(measure));
        rows.push(format!("not shown: {others}; choose one with --event"));
    } else if !measure.is_time() {
        rows.push(samples(measure));
    }
    rows
}

fn binary_name(function: &Function) -> String {
    function.binary.as_ref().map_or(String::new(), |binary| printable(&binary.short_name).into_owned())
}

fn function_row(FunctionShare { function, hosts, .. }: &FunctionShare) -> String {
    let name = function.label();
    let binary = binary_name(function);
    match &hosts[..] {
        _ if binary.is_empty() => name,
        [] => format!("{name} ({binary})"),
        [host] => format!("{name} ({binary}), inlined into {}", host.label()),
        [host, others @ ..] => {
            format!("{name} ({binary}), inlined into {} and {} more", host.label(), others.len())
        }
    }
}

pub fn json(verdict: &Verdict) -> Value {
    let split = verdict.split.map(|split| {
        json!({
            "running_ns": split.of(State::Running), "waiting_for_cpu_ns": split.of(State::Runnable),
            "asleep_ns": split.of(State::Asleep), "in_io_ns": split.of(State::InIo),
            "unknown_ns": split.of(State::Unknown), "knows_wake_ups": verdict.knows_wakes,
        })
    });
    let measure = |series: &Series| {
        let ferf_profile::Cost { count, weight } = series.total;
        json!({ "name": series.label(), "unit": series.measure.unit.name(), "count": count, "total": weight })
    };
    let function = |FunctionShare { function, hosts, percent }: &FunctionShare| {
        let hosts = Vec::from_iter(hosts.iter().map(Function::label));
        json!({ "name": function.label(), "binary": binary_name(function), "inlined_into": hosts, "percent": percent })
    };
    let line = |LineShare { file, line, function, percent }: &LineShare| json!({ "line": format!("{file}:{line}"), "function": function, "percent": percent });
    let wait = |(pair, share): &(Pair, f64)| {
        let waker =
            if verdict.knows_wakes { side_text(&pair.waker, FRAMES, str::to_owned) } else { String::new() };
        let quantile = |rank| pair.distribution.quantile(rank).ok().flatten().map(|length| length as u64);
        json!({
            "stack": side_text(&pair.waiter, FRAMES, str::to_owned), "waker": waker, "percent": share, "count": pair.cost.count,
            "median_ns": quantile(0.5), "longest_ns": quantile(1.0),
        })
    };
    json!({
        "elapsed_ns": verdict.elapsed, "split": split, "event": verdict.event, "samples": verdict.samples,
        "lost_samples": verdict.loss.lost, "measure": verdict.measure.as_ref().map(measure),
        "other_events": Vec::from_iter(verdict.other_events.iter().map(measure)),
        "functions": Vec::from_iter(verdict.functions.iter().map(function)),
        "lines": Vec::from_iter(verdict.lines.iter().map(line)),
        "waits": Vec::from_iter(verdict.waits.iter().map(wait)),
        "doubts": Vec::from_iter(verdict.doubts.iter().map(|doubt| Sentence(doubt).to_string())),
        "doubt_codes": Vec::from_iter(verdict.doubts.iter().map(|doubt| doubt.code())),
    })
}
