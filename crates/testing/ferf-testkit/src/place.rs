//! A folder to record in, which is also `HOME`, so that each test has its own build-id cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::{ferf_binary, stdout_of};

pub struct Place(tempfile::TempDir);

/// Splits at spaces, except within single quotes.
pub fn words(line: &str) -> Vec<&str> {
    let parts = line.split('\'').enumerate();
    parts
        .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() })
        .collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Place {
    /// Holds `./spin`; see `spin.c`.
    pub fn new() -> Option<Place> {
        crate::may_record()?;
        let place = Place(tempfile::tempdir().unwrap());
        place.compile("spin.c", "-g -fno-omit-frame-pointer -Wl,--build-id -o spin")?;
        Some(place)
    }

    /// The same, for a test of what only root may do.
    pub fn as_root() -> Option<Place> {
        crate::root()?;
        Place::new()
    }

    /// The same, as root on a machine with tracefs.
    pub fn with_tracepoints() -> Option<Place> {
        let place = Place::as_root()?;
        if place.ferf("list sched_switch").contains("sched:") { Some(place) } else { crate::skip("tracefs") }
    }

    /// Compiles one of the programs in the folder of the tests of `record`.
    pub fn compile(&self, source: &str, flags: &str) -> Option<()> {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../ferf/tests/record").join(source);
        stdout_of(self.command(crate::tool("cc")?, flags).arg(source));
        Some(())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The names that start with `prefix`, sorted.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let names = fs::read_dir(self.0.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = crate::command_at_home(program, self.0.path());
        command.args(words(line)).stdin(Stdio::null());
        command.env_remove("DEBUGINFOD_URLS").env_remove("PERF_BUILDID_DIR").env("FERF", ferf_binary());
        command
    }

    /// The output of a program that must succeed.
    #[track_caller]
    pub fn run(&self, program: impl AsRef<OsStr>, line: &str) -> String {
        text(&stdout_of(&mut self.command(program, line)))
    }

    #[track_caller]
    pub fn ferf(&self, line: &str) -> String {
        self.run(ferf_binary(), line)
    }

    /// `$FERF` names the program.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        text(&stdout_of(self.command("bash", "-e -o pipefail -c").arg(script)))
    }

    pub fn attempt(&self, line: &str) -> Output {
        self.command(ferf_binary(), line).output().unwrap()
    }

    /// The exit status and the error text of a command that must fail.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> (i32, String) {
        let output = self.attempt(line);
        assert!(!output.status.success(), "`{line}` succeeded");
        (output.status.code().unwrap(), text(&output.stderr))
    }

    pub fn start(&self, program: impl AsRef<OsStr>, line: &str) -> Running {
        Running(self.command(program, line).spawn().unwrap())
    }

    /// A shell's command line, run as an ordinary user whoever runs the test. `./ferf` is a copy that they can run.
    pub fn as_nobody(&self, line: &str) -> Command {
        if !self.path("ferf").exists() {
            // Not `fs::copy`: a child that another test forks meanwhile would keep the file busy.
            self.shell("cp $FERF ferf");
        }
        fs::set_permissions(self.0.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let mut command = self.command("sh", "-c");
        crate::drop_root(command.arg(line));
        command
    }

    /// How many samples of a recording are in `symbol`. One that is still being written may have none yet.
    pub fn samples_in(&self, recording: &str, symbol: &str) -> usize {
        let output = self.attempt(&format!("script -G -F ip,sym -i {recording}"));
        text(&output.stdout).lines().filter(|line| line.split_whitespace().nth(1) == Some(symbol)).count()
    }

    /// In a finished recording of `./spin`, `leaf` has most of the samples in that program's own code.
    #[track_caller]
    pub fn assert_leaf_is_hot(&self, recording: &str) {
        let printed = self.ferf(&format!("script -f -G -F ip,sym,dso -i {recording}"));
        let program = format!("({})", self.path("spin").display());
        let own = Vec::from_iter(printed.lines().filter(|line| line.ends_with(&program)));
        let in_leaf = own.iter().filter(|line| line.split_whitespace().nth(1) == Some("leaf")).count();
        assert!(2 * in_leaf > own.len(), "{recording}: {in_leaf} of {} samples are in leaf", own.len());
    }
}

/// A child that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: i32) {
        // SAFETY: no memory is involved, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    pub fn wait(&mut self) -> std::process::ExitStatus {
        until("the program ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Waits for something that will happen. The limit only keeps a failure from hanging.
#[track_caller]
pub fn until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(300), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The two FIFOs of `--control fifo:ctl,ack`.
pub struct Remote(fs::File, fs::File);

impl Remote {
    pub fn new(place: &Place) -> Remote {
        use std::os::unix::fs::OpenOptionsExt;

        place.run("mkfifo", "ctl ack");
        let open = |name| {
            fs::File::options()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(place.path(name))
                .unwrap()
        };
        Remote(open("ctl"), open("ack"))
    }

    /// Returns when the command has been acknowledged.
    pub fn send(&mut self, command: &str) {
        use std::io::{Read, Write};

        self.0.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut reply = [0xff; 5];
        until("the recorder answers", || self.1.read(&mut reply).is_ok());
        assert_eq!(&reply, b"ack\n\0");
    }
}
