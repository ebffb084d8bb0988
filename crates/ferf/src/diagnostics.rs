//! What standard error hears about a run: losses always, and with `-v` where things came from.

use ferf_data::attr::flag;
use ferf_data::feature::{FileBuildId, id};
use ferf_data::{Header, Loss, kind};
use ferf_session::Summary;
use ferf_session::stack::Tally;

use crate::output::{tell, warn};

/// For `-v`, before the first record.
pub fn describe_header(header: &Header) {
    header.features.build_ids().iter().for_each(describe_build_id);
    if let Some(cpuid) = header.features.text(id::CPUID) {
        describe_cpuid(cpuid);
    }
}

pub fn describe_cpuid(cpuid: &[u8]) {
    tell(format_args!("Using CPUID {}", cpuid.escape_ascii()));
}

pub fn describe_build_id(entry: &FileBuildId) {
    let (path, size) = (String::from_utf8_lossy(&entry.path), entry.id.as_bytes().len());
    tell(format_args!("build id event received for {path}: {} [{size}]", entry.id));
}

/// After the last record.
pub fn conclude(summary: &Summary, verbose: bool) {
    if verbose {
        describe_sources(summary);
    }
    summary.notices().into_iter().filter(|notice| notice.is_warning()).for_each(warn);
    summary.warnings.iter().for_each(warn);
    warn_of_losses(summary);
    summary.trace_warnings.iter().for_each(warn);
    if summary.trace_errors != 0 {
        warn(format_args!("{} instruction trace errors", summary.trace_errors));
    }
}

/// For `-vv`: the time of each stage, added up over all threads, and how well the caches served.
pub fn describe_speed(summary: &Summary, tally: &Tally) {
    let milliseconds = |is_counted: &dyn Fn(bool) -> bool| {
        let stages = summary.stages.iter().filter(|stage| is_counted(stage.is_serial));
        stages.map(|stage| stage.time.as_secs_f64() * 1e3).sum::<f64>()
    };
    for stage in &summary.stages {
        let kind = if stage.is_serial { "one thread at a time" } else { "all threads" };
        tell(format_args!("stage: {:28} {:9.1} ms  {kind}", stage.name, stage.time.as_secs_f64() * 1e3));
    }
    let (serial, all) = (milliseconds(&|is_serial| is_serial), milliseconds(&|_| true));
    tell(format_args!("serial: {serial:.1} of {all:.1} ms ({:.1}%)", 100.0 * serial / all));
    let caches = tally.caches;
    for (name, misses, lookups) in [
        ("chains of callers", caches.chain_misses, caches.chain_lookups),
        ("mappings", caches.mapping_misses, caches.frame_lookups),
        ("sites", caches.site_misses, caches.frame_lookups),
    ] {
        tell(format_args!("cache: {name:28} {misses:9} misses in {lookups} lookups"));
    }
    tell(format_args!("cache: emptied {} time(s) when full", caches.clears));
}

fn describe_sources(summary: &Summary) {
    // Newer recorders put build ids in the mappings, not in a table.
    let listed = summary.header.features.build_ids();
    let user = summary.dsos.iter().map(|dso| (dso.name(), dso.build_id()));
    for (path, id) in summary.kernel_build_ids().chain(user) {
        if let Some(id) =
            id.filter(|id| summary.count(kind::BUILD_ID) == 0 && listed.iter().all(|entry| entry.id != *id))
        {
            describe_build_id(&FileBuildId {
                path: path.to_vec(),
                id,
                mode: ferf_data::CpuMode::Unknown,
                machine: -1,
                fingerprint: None,
            });
        }
    }
    if let Some(kernel) = summary.kernel() {
        kernel
            .data_source()
            .into_iter()
            .for_each(|path| tell(format_args!("Using {} for kernel data", path.display())));
        kernel
            .symbol_source()
            .into_iter()
            .for_each(|path| tell(format_args!("Using {} for symbols", path.display())));
    }
    for dso in &summary.dsos {
        if let Some(path) = dso.binary_if_used().and_then(|binary| binary.symbol_source()) {
            tell(format_args!(
                "Using {} for the symbols of {}",
                path.display(),
                String::from_utf8_lossy(dso.name())
            ));
        }
    }
}

/// The one sentence about lost samples.
pub fn lost(loss: Loss) -> String {
    format!("{loss}; {}", loss.remedy())
}

/// The sentence about the programs that the kernel would not show, if there are any.
pub fn privileged(programs: &[Vec<u8>]) -> Option<String> {
    let names = Vec::from_iter(programs.iter().map(|name| format!("`{}`", String::from_utf8_lossy(name))));
    (!names.is_empty()).then(|| {
        format!(
            "the kernel shows nothing of {} or of what it starts, since it is setuid, setgid or has file \
             capabilities; to see it, run ferf as root with -a",
            names.join(", ")
        )
    })
}

fn warn_of_losses(summary: &Summary) {
    /// A virtual machine's timer skips a tick now and then, which is counted as a loss. This is in percent.
    const NEGLIGIBLE: f64 = 1.0;
    let loss = summary.loss();
    let chunks = summary.count(kind::LOST);
    if loss.percent() >= NEGLIGIBLE || loss.lost != 0 && chunks != 0 {
        warn(lost(loss));
    } else if chunks != 0 {
        warn(format_args!(
            "the recorder fell behind {chunks} time(s). No sample was lost, but some names or switches may be \
             missing; record with a larger buffer (-m)"
        ));
    }
    summary.trace_losses.warnings().for_each(warn);
    for (kind, count) in summary.unknown_kinds() {
        warn(format_args!("skipped {count} record(s) of type {kind}, which is newer than this ferf"));
    }
    if summary.unknown_ids != 0 {
        warn(format_args!(
            "skipped {} record(s) of events that the header does not list",
            summary.unknown_ids
        ));
    }
    // An overwriting buffer is read backwards, so its records are late by design.
    if summary.late_records != 0
        && !summary.header.events.iter().any(|event| event.attr.has(flag::WRITE_BACKWARD))
    {
        warn(format_args!("{} event(s) were recorded out of order, and are shown so", summary.late_records));
    }
    if summary.map_timeouts != 0 {
        let count = summary.map_timeouts;
        warn(format_args!(
            "the mappings of {count} process(es) are incomplete; record with a longer --proc-map-timeout"
        ));
    }
}
