//! The Firefox Profiler's processed format, version 55, which profiler.firefox.com opens.

mod tables;
mod tracks;

use std::io::{self, Write};

use ferf_profile::{CallTree, Cost, Detail, Kind, Slicing};
use ferf_session::in_order;
use serde_json::json;

use crate::texts::Texts;
use tables::Shared;

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail { threads: true, slicing: Slicing::Each, ..Detail::LINES };

/// The same for elapsed time. A long wait is a sample in each slice, so a range that is chosen in the viewer cuts it.
pub const ELAPSED_DETAIL: Detail = Detail { slicing: Slicing::AtMost(1024), ..DETAIL };

/// For events that do not tick with time.
const NOMINAL_INTERVAL: u64 = 1_000_000;

/// [`category_of`] gives indexes into these.
const CATEGORIES: &str = concat!(
    r#"[{"name":"Other","color":"grey","subcategories":["Other"]},"#,
    r#"{"name":"User","color":"yellow","subcategories":["Other","Inlined"]},"#,
    r#"{"name":"Kernel","color":"orange","subcategories":["Other","Inlined"]},"#,
    r#"{"name":"Waiting","color":"blue","subcategories":["Other"]}]"#
);

fn category_of(kind: Kind) -> u8 {
    match kind {
        Kind::Thread | Kind::Unmapped | Kind::Cut => 0,
        Kind::User | Kind::InlinedUser => 1,
        Kind::Kernel | Kind::InlinedKernel => 2,
        Kind::Wait => 3,
    }
}

/// The format's times are in these.
fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

/// Writes the first series, with a track for each thread, on up to `jobs` threads. `title` names the profile.
///
/// The viewer counts whole samples. So a sample weighs its period, and a wait its length, in units of [`unit_of`].
pub fn write(tree: &CallTree, title: &str, jobs: usize, out: &mut dyn Write) -> io::Result<()> {
    let series = tree.series.first();
    let interval = series.and_then(|series| series.measure.interval).unwrap_or(NOMINAL_INTERVAL);
    let cells = &tree.cells[..tree.cells.partition_point(|(key, _)| key.series == 0)];
    let samples = cells.iter().filter(|(key, _)| tree.function(key.node).kind != Kind::Wait);
    let shared = Shared {
        tree,
        texts: Texts::of(tree),
        unit: unit_of(samples.map(|&(_, cost)| cost)).unwrap_or(interval),
        running: (!series.is_some_and(|series| series.is_time())).then_some(interval),
    };

    let title = json!(tree.loss().map_or(title.to_owned(), |loss| format!("{title} ({loss})")));
    let interval = json!(milliseconds(interval));
    let began = json!(milliseconds(tree.began.unwrap_or(0)));
    write!(
        out,
        concat!(
            r#"{{"counters":[],"libs":[],"meta":{{"categories":{},"debug":false,"#,
            r#""extensions":{{"baseURL":[],"id":[],"length":0,"name":[]}},"interval":{},"#,
            r#""preprocessedProfileVersion":55,"processType":0,"product":{},"#,
            r#""sampleUnits":{{"eventDelay":"ms","threadCPUDelta":"µs","time":"ms"}},"startTime":{},"#,
            r#""symbolicated":true,"pausedRanges":[],"version":24,"usesOnlyOneStackType":true,"#,
            r#""sourceCodeIsNotOnSearchfox":true,"markerSchema":[]}},"pages":[],"profilerOverhead":[],"threads":["#
        ),
        CATEGORIES, interval, title, began
    )?;
    let tracks = tracks::all(tree, cells);
    let text_of = |index: usize| {
        let mut text = Vec::from_iter((index != 0).then_some(b','));
        tables::put_track(&mut text, &tracks[index], &shared).map(|()| text)
    };
    in_order(tracks.len(), jobs, text_of, |text| out.write_all(&text?))?;
    out.write_all(b"]}")
}

/// The period of the samples if all have the same, so that each weighs 1. Otherwise a hundredth of their mean.
fn unit_of(mut costs: impl Iterator<Item = Cost>) -> Option<u64> {
    let mut total = costs.next()?;
    let mut fixed =
        total.weight.checked_div(total.count).filter(|period| period * total.count == total.weight);
    for cost in costs {
        total += cost;
        fixed.take_if(|period| cost.count.checked_mul(*period) != Some(cost.weight));
    }
    let mean = total.weight.checked_div(total.count)?;
    Some(fixed.unwrap_or(mean / 100).max(1))
}
