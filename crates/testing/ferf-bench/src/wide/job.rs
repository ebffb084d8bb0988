//! One row's command lines, and how they are run.

use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::measure::{self, Background, command};
use crate::{Target, export};

/// What every job that writes a file or a database calls it.
pub const OUTPUT: &str = "ferf_bench_output";

/// A command line, and the recording that is added to it.
#[derive(Clone)]
pub struct Line {
    pub words: String,
    pub recording: Option<PathBuf>,
}

pub enum Peer {
    Perf(Line),
    Other(PathBuf, Line),
    /// For what perf lacks.
    OwnReport(Line),
}

pub struct Job {
    pub name: String,
    pub line: Line,
    pub peer: Peer,
    pub target: Target,
    /// Whether `cat` brings the recording through a pipe.
    pub is_fed: bool,
    /// Whether `cat` takes the output through a pipe.
    pub is_drained: bool,
    /// Whether two runs write the same bytes.
    pub is_repeatable: bool,
    /// In MB.
    pub most_memory: Option<f64>,
    pub most_written: Option<f64>,
}

impl Job {
    fn uses_server(&self) -> bool {
        self.line.words.contains("postgresql://")
    }
}

/// All that a run printed, and the file that it wrote.
#[derive(PartialEq)]
pub struct Output {
    pub length: u64,
    hash: u64,
}

/// Runs jobs in a folder that is emptied before each.
pub struct Runner {
    folder: PathBuf,
    server: String,
}

impl Runner {
    pub fn new(parent: &Path) -> Result<Runner, String> {
        Ok(Runner { folder: parent.join("work"), server: export::server()? })
    }

    /// Clears away what the last run wrote. Returns the command, and the `cat` that feeds it.
    fn prepare(
        &self,
        program: &Path,
        job: &Job,
        line: &Line,
    ) -> Result<(Command, Option<Background>), String> {
        let _ = std::fs::remove_dir_all(&self.folder);
        std::fs::create_dir(&self.folder).map_err(|error| error.to_string())?;
        let mut command = command(program, &[]);
        command.current_dir(&self.folder);
        if job.uses_server() {
            self.drop_database()?;
            command.envs(export::login_variables(&self.server));
        }
        let mut feeder = None;
        let mut recording = line.recording.clone().unwrap_or_default();
        if job.is_fed {
            let cat = measure::command(Path::new("cat"), &[]).arg(&recording).stdout(Stdio::piped()).spawn();
            let mut cat = cat.map_err(|error| error.to_string())?;
            command.stdin(cat.stdout.take().ok_or("no pipe")?);
            feeder = Some(Background(cat));
            recording = "-".into();
        }
        for word in line.words.split(' ') {
            command.arg(if word == "{}" { recording.as_os_str() } else { word.as_ref() });
        }
        Ok((command, feeder))
    }

    fn drop_database(&self) -> Result<(), String> {
        let sql = format!("DROP DATABASE IF EXISTS {OUTPUT}");
        measure::seconds(&mut export::psql(&self.server, "postgres", &sql)).map(drop)
    }

    pub fn seconds(&self, program: &Path, job: &Job, line: &Line) -> Result<f64, String> {
        let (mut command, _feeder) = self.prepare(program, job, line)?;
        if job.is_drained { measure::seconds_into_pipe(&mut command) } else { measure::seconds(&mut command) }
    }

    /// The floor of a job: the time for `cat` to take the recording in the same way, and to write it if the job does.
    /// To that is added the time that zstd takes to inflate it.
    pub fn seconds_to_copy(&self, job: &Job) -> Result<f64, String> {
        let line = Line { words: "{}".into(), ..job.line.clone() };
        let (mut cat, _feeder) = self.prepare(Path::new("cat"), job, &line)?;
        let began = Instant::now();
        if job.line.words.contains(OUTPUT) {
            cat.stdout(std::fs::File::create(self.folder.join(OUTPUT)).map_err(|error| error.to_string())?);
        }
        let copying = measure::seconds(&mut cat).map(|_| began.elapsed().as_secs_f64())?;
        let inflating = line.recording.as_deref().map_or(Ok(0.0), seconds_to_inflate);
        Ok(copying + inflating.map_err(|error| error.to_string())?)
    }

    pub fn anonymous_megabytes(&self, ferf: &Path, job: &Job) -> Result<f64, String> {
        let (mut command, _feeder) = self.prepare(ferf, job, &job.line)?;
        measure::anonymous_megabytes(&mut command)
    }

    pub fn output(&self, ferf: &Path, job: &Job) -> Result<Output, String> {
        let (mut command, _feeder) = self.prepare(ferf, job, &job.line)?;
        let (mut length, printed) = measure::fingerprint(&mut command)?;
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(printed);
        let mut paths = vec![self.folder.clone()];
        while let Some(path) = paths.pop() {
            if let Ok(entries) = path.read_dir() {
                paths.extend(entries.flatten().map(|entry| entry.path()));
                paths.sort();
            } else {
                let (size, hash) = measure::fingerprint(measure::command(Path::new("cat"), &[]).arg(&path))?;
                length += size;
                hasher.write_u64(hash);
            }
        }
        Ok(Output { length, hash: hasher.finish() })
    }
}

/// The compressed records of a file are one stream of zstd, which only one thread can read. 0 if there are none.
fn seconds_to_inflate(recording: &Path) -> std::io::Result<f64> {
    const COMPRESSED: u64 = 81;
    const COMPRESSED2: u64 = 83;
    if !recording.to_string_lossy().contains("-compressed") {
        return Ok(0.0);
    }
    let file = std::fs::read(recording)?;
    let number =
        |at: usize, size: usize| file[at..at + size].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (mut at, mut packed) = (number(40, 8) as usize, Vec::new());
    let end = at + number(48, 8) as usize;
    while at < end {
        let size = number(at + 6, 2) as usize;
        match number(at, 4) {
            COMPRESSED => packed.extend_from_slice(&file[at + 8..at + size]),
            COMPRESSED2 => packed.extend_from_slice(&file[at + 16..][..number(at + 8, 8) as usize]),
            _ => {}
        }
        at += size;
    }
    let began = Instant::now();
    let (mut decoder, mut buffer) = (zstd::Decoder::with_buffer(&packed[..])?, vec![0; 1 << 18]);
    // perf never ends the stream, so it ends in an error.
    while decoder.read(&mut buffer).is_ok_and(|length| length != 0) {}
    Ok(began.elapsed().as_secs_f64())
}

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = self.drop_database();
    }
}
