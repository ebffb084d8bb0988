//! What `record`, `mem record` and `sched record` do with their options.

use ferf_record::{CallGraph, Frequency, Notice, Options, Plan};

use super::options::{COMMAND, Config};
use crate::recording::{self, Ending};
use crate::{Failure, output, settings};

/// What the user's `record.*` settings say, before any argument.
pub fn configured() -> Result<Config, Failure> {
    let mut config = Config::default();
    COMMAND.parse_all(&settings::arguments(&settings::get().record_options), &mut config)?;
    Ok(config)
}

pub fn start(mut config: Config) -> Result<(), Failure> {
    if let Some(what) = config.misplaced {
        return Err(COMMAND.misuse(what));
    }
    config.choose_call_graph();
    let options = &config.options;
    if config.has_sources && (!options.bundle || options.switch.is_some() || options.timestamp_filename) {
        return Err(COMMAND.misuse(
            "--sources needs --bundle, and an output that keeps its name; see `ferf archive --sources`",
        ));
    }
    config.options.cache_directory = ferf_symbols::Search::default().build_id_cache;

    let notify = |notice| match notice {
        _ if config.quiet => {}
        Notice::Warning(text) => output::warn(text),
        Notice::Status(text) => output::tell(format_args!("[ ferf record: {text} ]")),
        Notice::Reply(text) => output::tell(text),
        Notice::Detail(text) if config.verbose => output::tell(format_args!("ferf: {text}")),
        Notice::Detail(_) => {}
        Notice::Lost(loss) => {
            output::warn(ferf_text::doubts::Sentence(&ferf_verdict::Doubt::LostSamples(loss)))
        }
    };
    let plan = Plan::new(&config.options, &notify)?;
    if config.options.dry_run {
        return Ok(());
    }
    let recorded = recording::record(plan, &config.options, &notify)?;
    if let Some(unseen) = ferf_text::doubts::privileged(&recorded.finished.privileged) {
        notify(Notice::Warning(unseen));
    }
    let ending = recorded.ending?;
    if let Some(bundle) = recorded.finished.file.filter(|_| config.has_sources) {
        let sources = crate::bundled::sources_of(&bundle.name())?;
        ferf_record::bundle::add_files(&bundle.name(), &sources)?;
        notify(Notice::Status(format!("Bundled {} source files", sources.len())));
    }
    match ending {
        Ending::Status(0) => Ok(()),
        Ending::Status(status) => Err(Failure::silent(status)),
        Ending::Signal(signal) => ferf_record::die_of(signal),
    }
}

/// What suits any program. Runtimes can be read only while stacks are unwound.
pub fn set_defaults(options: &mut Options, reads_runtimes: bool) {
    options.frequency.get_or_insert(Frequency::GENTLE);
    // Few programs are built with frame pointers.
    let can_unwind = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    options.call_graph.get_or_insert(if can_unwind { CallGraph::UNWIND } else { CallGraph::DEFAULT });
    options.reads_runtimes = reads_runtimes && matches!(options.call_graph, Some(CallGraph::Unwind { .. }));
    options.sees_short_processes = true;
    options.with_children = true;
    // It is the clock of jitdumps.
    options.clock.get_or_insert(libc::CLOCK_MONOTONIC);
}
