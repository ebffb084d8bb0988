//! The Python interpreter, as a child process. Nothing links to libpython, so any Python will do.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::pickle::Pickle;
use crate::Error;

const HOST: &str = include_str!("py/host.py");
const MODULES: [(&str, &str); 4] = [
    ("perf_trace_context", include_str!("py/perf_trace_context.py")),
    ("Core", include_str!("py/Core.py")),
    ("Util", include_str!("py/Util.py")),
    ("EventClass", include_str!("py/EventClass.py")),
];

/// Says with one byte that Python runs, and fetches the host from the socket. The working directory leaves `sys.path`
/// before anything is imported.
const BOOTSTRAP: &str = "import sys
sys.path[:] = filter(None, sys.path)
import os
socket = int(sys.argv[1])
os.write(socket, b'!')
if sys.version_info < (3, 8): sys.exit('ferf: scripts need Python 3.8 or later; name one in FERF_PYTHON')
import pickle
messages = pickle.Unpickler(open(socket, 'rb'))
source, modules = messages.load()
host = {}
exec(compile(source, '<ferf>', 'exec'), host)
host['run'](messages, socket, modules, sys.argv[2:])";

/// Where perf's own scripts are, and what scripts expect to find in `PERF_EXEC_PATH`.
pub fn exec_path() -> PathBuf {
    let installed = || {
        ["/usr/lib/perf-core", "/usr/libexec/perf-core"]
            .map(PathBuf::from)
            .into_iter()
            .find(|path| path.is_dir())
    };
    std::env::var_os("PERF_EXEC_PATH")
        .map(PathBuf::from)
        .or_else(installed)
        .unwrap_or("/usr/libexec/perf-core".into())
}

/// What a script asks for, as it stands when `trace_begin` has returned.
#[derive(Default)]
pub struct Wishes {
    /// Each function's count of arguments.
    handlers: HashMap<String, usize>,
    pub tables: bool,
    pub call_paths: bool,
    pub calls: bool,
    pub source_lines: bool,
    pub instructions: bool,
    /// What it gave to `perf_set_itrace_options`.
    pub itrace: Option<String>,
}

impl Wishes {
    fn parse(line: &str) -> Wishes {
        let has = |switch: &str| line.split_whitespace().any(|word| word == switch);
        let handler = |word: &str| {
            word.split_once('=').and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)))
        };
        Wishes {
            handlers: line.split_whitespace().filter_map(handler).collect(),
            tables: has("+perf_db_export_mode"),
            call_paths: has("+perf_db_export_callchains"),
            calls: has("+perf_db_export_calls"),
            source_lines: has("+source"),
            instructions: has("+instructions"),
            itrace: line.split_whitespace().find_map(|word| word.strip_prefix("+itrace:")).map(str::to_owned),
        }
    }

    /// How many arguments the handler takes, if the script has it.
    pub fn handler(&self, name: &str) -> Option<usize> {
        self.handlers.get(name).copied()
    }
}

/// The programs to try, in order: the one that the user chose, or else each `python3` on `PATH`. One of those may be a
/// version manager's shim with no Python behind it.
fn interpreters() -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os("FERF_PYTHON") {
        return vec![chosen.into()];
    }
    if let Some(environment) = std::env::var_os("VIRTUAL_ENV") {
        let program = Path::new(&environment).join("bin/python3");
        if program.exists() {
            return vec![program];
        }
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&path).map(|folder| folder.join("python3"));
    let found = Vec::from_iter(programs.filter(|program| program.is_absolute() && program.is_file()));
    if found.is_empty() { vec!["python3".into()] } else { found }
}

/// `command` is given an interpreter and the child's end of the socket. If none runs, the error is of the first.
fn launch_first_that_runs(command: impl Fn(&Path, RawFd) -> Command) -> Result<(Child, UnixStream), Error> {
    let mut first_failure = None;
    for program in interpreters() {
        match launch(|socket| command(&program, socket)) {
            Ok(launched) => return Ok(launched),
            Err(error) => first_failure.get_or_insert_with(|| format!("{}: {error}", program.display())),
        };
    }
    let failure = first_failure.unwrap_or_default();
    Err(Error::new(format_args!("cannot run {failure}; install Python 3, or name one in FERF_PYTHON")))
}

/// Returns once Python has begun [`BOOTSTRAP`], and so before any of the script has run.
fn launch(command: impl FnOnce(RawFd) -> Command) -> io::Result<(Child, UnixStream)> {
    let (mut socket, theirs) = UnixStream::pair()?;
    let mut command = command(theirs.as_raw_fd());
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(rustix::io::fcntl_setfd(&theirs, rustix::io::FdFlags::empty())?)) };
    let mut child = command.spawn()?;
    // This closes our copy of the child's end.
    drop(command);
    if socket.read_exact(&mut [0]).is_err() {
        return Err(io::Error::other(format!("it ended with {} before Python started", child.wait()?)));
    }
    Ok((child, socket))
}

pub struct Python {
    child: Child,
    socket: UnixStream,
    script: PathBuf,
}

impl Python {
    /// Runs the script up to the end of `trace_begin`. `None` means that it chose to exit with success.
    pub fn start(
        script: &Path,
        arguments: &[OsString],
        owns_stdin: bool,
        has_itrace: bool,
    ) -> Result<Option<(Python, Wishes)>, Error> {
        let command = |program: &Path, socket: RawFd| {
            let mut command = Command::new(program);
            command.args(["-c", BOOTSTRAP, &socket.to_string()]).arg(script).args(arguments);
            command.env("PERF_EXEC_PATH", exec_path());
            command.envs(has_itrace.then_some(("FERF_HAS_ITRACE", "1")));
            command.stdin(if owns_stdin { Stdio::inherit() } else { Stdio::null() });
            command
        };
        let (child, socket) = launch_first_that_runs(command)?;

        let mut python = Python { child, socket, script: script.to_owned() };
        let mut greeting = Pickle::default();
        greeting.message(|out| {
            out.define_words().tuple(|out| {
                out.text(HOST.as_bytes()).dict(|out| {
                    MODULES.iter().fold(out, |out, (name, source)| out.word(name).text(source.as_bytes()))
                })
            })
        });
        let mut line = String::new();
        if python.send(&greeting.0)
            && BufReader::new(&python.socket).read_line(&mut line).is_ok()
            && line.ends_with('\n')
        {
            return Ok(Some((python, Wishes::parse(&line))));
        }
        python.finish().map(|()| None)
    }

    /// Returns false when the script has ended.
    pub fn send(&mut self, pickles: &[u8]) -> bool {
        self.socket.write_all(pickles).is_ok()
    }

    /// Has the script call `trace_end`, and waits for it.
    pub fn finish(mut self) -> Result<(), Error> {
        self.send(&Pickle::default().message(Pickle::none).0);
        let script = self.script.as_os_str().as_bytes().escape_ascii();
        let status = self.child.wait().map_err(|error| Error::new(format_args!("{script}: {error}")))?;
        match (status.code(), status.signal().unwrap_or_default()) {
            (Some(0), _) => Ok(()),
            // Python has already said why.
            (Some(code), _) => Err(Error::silent(code as u8)),
            (None, signal @ (libc::SIGPIPE | libc::SIGINT)) => Err(Error::silent(128 + signal as u8)),
            (None, signal) => Err(Error::Ended {
                status: 128 + signal as u8,
                message: format!("{script}: Python ended with {status}"),
            }),
        }
    }
}
