//! What standard error hears about a run: losses always, and with `-v` where things came from.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferf_data::feature::{FileBuildId, id};
use ferf_data::{Header, kind};
use ferf_session::Summary;
use ferf_session::stack::{Cut, Tally};
use ferf_symbols::Download;
use ferf_text::doubts::{Sentence, missing_detail};
use ferf_verdict::Doubt;

use crate::output::{advise, tell, warn};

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
    Doubt::of_records(summary).iter().map(Sentence).for_each(warn);
    summary.trace_losses.warnings().for_each(warn);
    summary.trace_warnings.iter().for_each(warn);
    if summary.trace_errors != 0 {
        warn(format_args!("{} instruction trace errors", summary.trace_errors));
    }
}

/// Says what the stacks lack, and what would fill each gap.
pub fn describe_gaps(summary: &Summary, stacks: &Tally, verbose: bool) {
    if let count @ 1.. = stacks.count(Cut::Architecture) {
        warn(format_args!(
            "{count} stack(s) lack their user frames: only x86 and AArch64 are unwound; record with --call-graph fp"
        ));
    }
    let lines = missing_detail(summary, stacks, verbose);
    if !lines.is_empty() {
        advise(verbose, format_args!("some detail is missing\n  {}", lines.join("\n  ")));
    }
}

/// When a reading began, by the clock and in this process's CPU time.
#[derive(Clone, Copy)]
pub struct Start {
    moment: Instant,
    cpu: Duration,
    /// How many threads can run at once.
    cores: usize,
}

impl Start {
    pub fn now(jobs: NonZeroUsize) -> Start {
        let cores = std::thread::available_parallelism().map_or(jobs, |cores| cores.min(jobs)).get();
        Start { moment: Instant::now(), cpu: cpu_time(), cores }
    }
}

fn cpu_time() -> Duration {
    let time = ferf_events::sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID);
    Duration::from_nanos(time.map_or(0, |(time, _)| time))
}

/// How much of `cpu` one core did while the others stood idle, if `cores` cores did it in `elapsed`.
///
/// That is Amdahl's law solved for its serial part. So it counts every wait, as for another thread's table of symbols.
fn unshared(elapsed: f64, cpu: f64, cores: usize) -> Option<f64> {
    (cores > 1).then(|| ((cores as f64 * elapsed - cpu) / (cores - 1) as f64).clamp(0.0, cpu))
}

/// For `-vv`: the time of each stage, added up over all threads, and how well the caches served.
pub fn describe_speed(start: Start, summary: &Summary, tally: &Tally) {
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    let (elapsed, cpu) = (milliseconds(start.moment.elapsed()), milliseconds(cpu_time() - start.cpu));
    let (mut serial, mut staged) = (0.0, 0.0);
    for stage in &summary.stages {
        let kind = if stage.is_serial { "one thread at a time" } else { "all threads" };
        let time = milliseconds(stage.time);
        tell(format_args!("stage: {:28} {time:9.1} ms  {kind}", stage.name));
        staged += time;
        serial += if stage.is_serial { time } else { 0.0 };
    }
    // One core shows no waits. What lies outside the stages is then all that can be added.
    let serial =
        unshared(elapsed, cpu, start.cores).map_or(serial + (cpu - staged).max(0.0), |idle| idle.max(serial));
    let all = cpu.max(serial);
    tell(format_args!("elapsed: {elapsed:.1} ms on {} core(s)", start.cores));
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

/// For `-vv`: how often recordings and binaries have been read.
#[derive(Default)]
pub struct Work {
    /// The name of the recording of each session.
    pub readings: Vec<String>,
    /// That of the last session.
    pub start: Option<Start>,
    /// By the file of a binary's symbols: the id of each load of it.
    loads: BTreeMap<PathBuf, BTreeSet<u64>>,
}

impl Work {
    /// After the reading of the recording `name`, which gave `summary`.
    pub fn describe(&mut self, name: &str, summary: &Summary) {
        for binary in summary.dsos.iter().filter_map(|dso| dso.binary_if_used()) {
            if let Some(file) = binary.symbol_source() {
                self.loads.entry(file.to_owned()).or_default().insert(binary.id());
            }
        }
        let readings = self.readings.iter().filter(|&read| read == name).count();
        let loads: usize = self.loads.values().map(BTreeSet::len).sum();
        tell(format_args!("readings: {readings} of {name}"));
        tell(format_args!("binaries: {loads} load(s) of {} file(s) so far", self.loads.len()));
    }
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

/// Keeps one line of a terminal up to date while debuginfod sends a file.
pub fn show_download(download: &Download) {
    let mut terminal = std::io::stderr();
    if !terminal.is_terminal() {
        return;
    }
    let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
    let mut line = "\r\x1b[K".to_owned();
    if !download.is_over {
        let name = ferf_text::harmless(download.binary.file_name().unwrap_or_default().as_encoded_bytes());
        let total = download.total.map(|total| format!(" of {}", megabytes(total))).unwrap_or_default();
        line += &format!("ferf: downloading files for {name}: {}{total} MB", megabytes(download.received));
    }
    let _ = terminal.write_all(line.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::unshared;

    #[test]
    fn time_in_which_cores_stand_idle_is_serial() {
        // 20 ms on one core, then 80 ms shared by four.
        assert_eq!(unshared(40.0, 100.0, 4), Some(20.0));
        assert_eq!(unshared(50.0, 100.0, 2), Some(0.0));
        // A slow reader of the output does not make more than all of the work serial.
        assert_eq!(unshared(900.0, 100.0, 2), Some(100.0));
        assert_eq!(unshared(100.0, 100.0, 1), None);
    }
}
