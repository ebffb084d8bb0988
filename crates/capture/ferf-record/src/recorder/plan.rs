//! What is to be recorded, checked before anything is opened or started.

use ferf_data::trace_kind;

use crate::error::Result;
use crate::event::{Catalog, Event};
use crate::target::{Scope, Target};
use crate::{CallGraph, Error, MapFolder, Notify, Options, configure, kcore, output, processes};

/// Options that have been checked, with the target and the events that they mean.
pub struct Plan {
    pub(super) options: Options,
    pub(super) catalog: Catalog,
    pub(super) target: Target,
    pub(super) events: Vec<Event>,
}

impl Plan {
    pub fn new(options: &Options, notify: Notify) -> Result<Plan> {
        let catalog = Catalog::of_this_machine();
        let options = Options { pids: processes::selected(options)?, ..options.clone() };
        let target = crate::target::choose(&options, notify)?;
        let options = crate::spe::complete(&options, &target, &catalog)?;
        let options = crate::pt::complete(options, &target, &catalog)?;
        let options = crate::wall::complete(options);
        let options = complete_for_runtimes(options);
        check(&options)?;
        let events = configure::events(&options, &target, &catalog, notify)?;
        if options.kcore && !options.dry_run {
            kcore::open()?;
        }
        Ok(Plan { options, catalog, target, events })
    }

    /// The running processes that were chosen.
    pub fn attached(&self) -> &[i32] {
        &self.options.pids
    }

    /// Whether the command is all that is recorded. Otherwise it runs beside the target, and its end stops the recording.
    pub fn follows_command(&self) -> bool {
        self.target.scope == Scope::Command
    }

    /// Makes a folder for the maps of the command's .NET processes, if those are to be named. Keep it until the end.
    pub fn make_map_folder(&mut self) -> Option<MapFolder> {
        let options = &self.options;
        if !options.reads_runtimes || self.target.scope == Scope::Threads || options.command.is_empty() {
            return None;
        }
        let folder = MapFolder::new()?;
        self.options.dotnet_maps = Some(folder.path().into());
        Some(folder)
    }

    /// Whether the recording goes to standard output, which the command must then leave alone.
    pub fn takes_stdout(&self) -> bool {
        output::is_pipe(&self.options) || output::is_stdout(output::path(&self.options))
    }
}

/// Hosted frames take their places while a stack is unwound, and a capture is of use only if it is known to be prompt.
fn complete_for_runtimes(mut options: Options) -> Options {
    if options.reads_runtimes {
        options.call_graph.get_or_insert(CallGraph::UNWIND);
        options.clock.get_or_insert(libc::CLOCK_MONOTONIC);
        options.sample_time.get_or_insert(true);
    }
    options
}

fn check(options: &Options) -> Result<()> {
    let is_stamped = options.switch.is_some() || options.timestamp_filename;
    let is_stream = output::is_pipe(options)
        || output::path(options).metadata().is_ok_and(|of| !of.is_file() && !of.is_dir());
    let has_threads = options.threads.is_some();
    let conflicts = [
        (
            is_stream && output::is_directory(options),
            "--kcore, --bundle and --threads make a directory; give its name with -o",
        ),
        (
            is_stream && is_stamped,
            "--switch-output and --timestamp-filename rename files; give a name with -o",
        ),
        (has_threads && options.switch.is_some(), "--threads and --switch-output exclude each other"),
        (has_threads && options.per_thread, "--threads reads CPUs' buffers, so it excludes --per-thread"),
        (has_threads && options.aux_trace.is_some(), "--threads cannot record a hardware trace"),
        (
            options.overwrite && options.aux_trace.is_some(),
            "--overwrite cannot record a hardware trace; for Intel PT, see --snapshot",
        ),
        (
            options.snapshot.is_some()
                && options.aux_trace.as_ref().is_none_or(|trace| trace.format != trace_kind::INTEL_PT),
            "--snapshot needs -e intel_pt//; for samples, see --overwrite",
        ),
        (
            options.snapshot.and_then(|snapshot| snapshot.size).is_some_and(|size| size > options.aux_size()),
            "the snapshot is larger than the AUX area; raise the second number of -m",
        ),
        (
            options.switch_max_files.is_some() && options.switch.is_none(),
            "--switch-max-files needs --switch-output",
        ),
        (
            options.reads_runtimes && !matches!(options.call_graph, Some(CallGraph::Unwind { .. })),
            "--runtimes reads frames while stacks are unwound, so it needs --call-graph unwind",
        ),
        (options.all_user && options.all_kernel, "--all-user and --all-kernel exclude each other"),
    ];
    conflicts.iter().find(|conflict| conflict.0).map_or(Ok(()), |conflict| Err(Error::usage(conflict.1)))
}
