//! `script -s`: perf's Python API.
//!
//! The script runs in a child process. ferf resolves samples on every core, and sends them ready for the
//! handlers, so the script's thread does little but run the script.

mod calls;
mod pickle;
mod process;
mod sample;
pub mod skeleton;
mod tracepoint;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ferf_export::{Resolver, Sequencer};
use ferf_session::stack::Engine;
use ferf_session::{Render, Session, Summary};

use crate::Error;
pub use calls::Choose;
use calls::{CallWriter, Calls, Chooser, Messages};
use process::Python;
pub use process::exec_path;
use sample::SampleWriter;

/// A script and its arguments.
pub struct Script {
    path: PathBuf,
    arguments: Vec<OsString>,
}

impl Script {
    /// `name` is a path or the name of one of perf's scripts, with or without `python:` before it.
    pub fn find(name: &OsStr, arguments: &[OsString]) -> Result<Script, Error> {
        let labelled = ["python:", "Python:", "py:"]
            .iter()
            .find_map(|label| name.as_bytes().strip_prefix(label.as_bytes()));
        let name = Path::new(labelled.map_or(name, OsStr::from_bytes));
        if labelled.is_none()
            && !name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
        {
            let name = name.display();
            return Err(Error::Usage(format!(
                "`{name}` is not a Python script: give NAME.py or python:NAME, or name a recording with -i"
            )));
        }
        let installed = exec_path().join("scripts/python");
        let path = [name.to_owned(), installed.join(name)].into_iter().find(|path| path.is_file());
        let missing = || {
            Error::new(format_args!(
                "there is no script {}, here or in {}",
                name.display(),
                installed.display()
            ))
        };
        Ok(Script { path: path.ok_or_else(missing)?, arguments: arguments.to_vec() })
    }
}

/// After Ctrl-C the script gets no more events, but its `trace_end` still runs. A second one ends ferf.
///
/// Returns the flag that the first sets.
fn handle_signals() -> Arc<AtomicBool> {
    use signal_hook::consts::{SIGINT, SIGPIPE};

    let is_interrupted = Arc::new(AtomicBool::new(false));
    // These fail only for signals that cannot be caught.
    let _ = signal_hook::flag::register_conditional_default(SIGINT, is_interrupted.clone());
    let _ = signal_hook::flag::register(SIGINT, is_interrupted.clone());
    // A script that ends must show as an error of the write to it, not as SIGPIPE.
    let _ = signal_hook::flag::register(SIGPIPE, Arc::default());
    is_interrupted
}

/// The command's options, as far as they change what a script gets.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Whether the recording comes through standard input, which the script then cannot have.
    pub reads_stdin: bool,
    pub shows_stacks: bool,
    /// Whether the kernel goes by the name of its file.
    pub kernel_path: bool,
    pub full_source_path: bool,
}

/// The selector, what was read, and whether all went well.
type Ending<S, E> = (S, Summary, Result<(), E>);

/// Runs the script over the recording. `new_lines` makes the renderer of the side-band lines that `selector` keeps.
///
/// Returns `None` if the script exits before the first event.
pub fn run<S: Choose<Error: From<Error>>, R: Render<S, Output = Vec<u8>>>(
    script: &Script,
    mut session: Session,
    selector: S,
    new_lines: impl Fn() -> R + Sync,
    setting: Setting,
    engine: &Engine,
) -> Result<Option<Ending<S, S::Error>>, Error> {
    let is_interrupted = handle_signals();
    let trace = session.trace_options();
    let has_itrace = trace.wanted.is_some() || trace.is_off;
    let Some((mut python, wishes)) =
        Python::start(&script.path, &script.arguments, !setting.reads_stdin, has_itrace)?
    else {
        return Ok(None);
    };
    (trace.shows_cycles, trace.shows_instructions) = (true, wishes.instructions);
    if let Some(Err(why)) = wishes.itrace.as_deref().map(|letters| trace.add(Some(letters))) {
        let refusal = Error::new(format_args!("{}: perf_set_itrace_options: {why}", script.path.display()));
        return python.finish().and(Err(refusal));
    }
    let wishes = &wishes;
    let mut export = ferf_export::Options::default();
    export.call_paths = wishes.call_paths && setting.shows_stacks;
    export.calls = wishes.calls;

    let (mut messages, mut is_stopped) = (Messages::new(wishes, engine), false);
    let (chooser, summary, result) = session.run(
        Chooser {
            selector,
            wishes,
            sequencer: wishes.tables.then(|| Sequencer::new(export)),
            is_handled: Vec::new(),
        },
        || CallWriter {
            wishes,
            samples: SampleWriter::new(setting, engine),
            lines: new_lines(),
            resolver: Resolver::new(export, engine),
        },
        |calls: &mut Calls| {
            is_stopped = is_interrupted.load(Ordering::Relaxed) || !python.send(messages.of(calls));
            if is_stopped { Err(Error::silent(1).into()) } else { Ok(()) }
        },
    );
    if !is_stopped && result.is_ok() {
        is_stopped = !python.send(messages.last());
    }
    // When it was the script or the user that stopped the run, the script's status is the one that counts.
    let ending = python.finish().map_err(S::Error::from);
    Ok(Some((chooser.selector, summary, if is_stopped { ending } else { result.and(ending) })))
}
