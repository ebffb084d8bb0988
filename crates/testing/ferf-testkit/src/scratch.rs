//! Runs ferf, and perf beside it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::ferf_binary;
use crate::recording::Recording;
use crate::script::{Excuses, assert_same_script};

/// A scratch folder, which is also the home and working directory of what runs in it.
pub struct Scratch {
    folder: tempfile::TempDir,
    excuses: Excuses,
}

/// What a run left.
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        // One character for each byte, so that comparisons stay exact.
        let text = |bytes: Vec<u8>| {
            String::from_utf8(bytes).unwrap_or_else(|e| e.as_bytes().iter().map(|&b| char::from(b)).collect())
        };
        Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self.assert_said(words);
    }

    #[track_caller]
    pub fn assert_said(&self, words: &[&str]) {
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in: {}", self.stderr);
        }
    }
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch::new()
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch { folder: tempfile::tempdir().unwrap(), excuses: &[] }
    }

    /// Lets each [`Scratch::same`] pass over so many differences.
    pub fn excusing(self, excuses: Excuses) -> Scratch {
        Scratch { excuses, ..self }
    }

    /// With `recording` as its `perf.data`.
    pub fn with(recording: &Recording) -> Scratch {
        let scratch = Scratch::new();
        scratch.write("perf.data", recording.file());
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// `line` is split at spaces.
    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = crate::command_at_home(program.as_ref(), self.folder.path());
        command.args(line.split_whitespace()).env_remove("DEBUGINFOD_URLS");
        command
    }

    /// Lets any user work here, and returns a copy of ferf that they can run.
    pub fn open_to_all(&self) -> PathBuf {
        self.run("chmod", "777 .").ok();
        // Not `fs::copy`: a child that another test forks meanwhile would keep the file busy.
        crate::stdout_of(self.command("cp", "").arg(ferf_binary()).arg("ferf"));
        self.path("ferf")
    }

    pub fn run(&self, program: impl AsRef<Path>, line: &str) -> Ran {
        self.command(program, line).output().unwrap().into()
    }

    pub fn ferf(&self, line: &str) -> Ran {
        self.run(ferf_binary(), line)
    }

    /// Writes `input` to ferf's standard input, a few bytes at a time.
    pub fn ferf_fed(&self, line: &str, input: &[u8]) -> Ran {
        let mut command = self.command(ferf_binary(), line);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || input.chunks(61).try_for_each(|piece| stdin.write_all(piece)));
            child.wait_with_output().unwrap().into()
        })
    }

    /// Both must succeed and print the same, which is returned.
    #[track_caller]
    pub fn same(&self, perf: &Path, line: &str) -> String {
        self.same_after(perf, line, |text| text)
    }

    /// As [`Scratch::same`], after `mask` has hidden a listed difference in each output.
    #[track_caller]
    pub fn same_after(&self, perf: &Path, line: &str, mask: impl Fn(String) -> String) -> String {
        // With `dsoff`, any live recording may have a sample in the vdso.
        let expected = with_named_vdso(&mask(self.run(perf, line).ok()), "(");
        let actual = self.ferf(line).ok();
        assert_same_script(&expected, &mask(actual.clone()), self.excuses, line);
        actual
    }
}

/// Puts `[vdso]` for the name of perf's temporary copy of it, wherever that follows `prefix`.
pub fn with_named_vdso(text: &str, prefix: &str) -> String {
    let copy = format!("{prefix}/tmp/perf-vdso.so-");
    let mut parts = text.split(&copy);
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| text + prefix + "[vdso]" + &part["XXXXXX".len()..])
}

/// A list of build ids with the vdso under its name, and last. Its temporary name also decides its place in perf's list.
pub fn with_vdso_last(list: String) -> String {
    let list = with_named_vdso(&list, " ");
    let (vdso, others): (Vec<&str>, Vec<&str>) = list.lines().partition(|line| line.ends_with("[vdso]"));
    [others, vdso].concat().join("\n")
}

/// Each line with single spaces, and no empty lines.
pub fn squeezed(text: &str) -> Vec<String> {
    text.lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|line| !line.is_empty())
        .collect()
}

/// A small generator of the same numbers on every run.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }
}
