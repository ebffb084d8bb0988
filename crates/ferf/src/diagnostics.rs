//! What standard error hears about a run: losses always, and with `-v` where things came from.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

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

/// For `-vv`: how often recordings and binaries have been read.
#[derive(Default)]
pub struct Work {
    /// The name of the recording of each session.
    pub readings: Vec<String>,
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
