//! The rows of the wide benchmark, and their targets. In a command line, `{}` stands for the recording.

use std::path::{Path, PathBuf};

use super::job::{Job, Line, OUTPUT, Peer};
use crate::measure::{command, printed};
use crate::{Bench, Target, export, pt, spe};

const SCRIPT: &str = "script --no-inline -i {}";
const REPORT: &str = "report --stdio --no-inline -i {}";
const FLAT: &str = "report --stdio --no-inline --no-children -g none -i {}";
const DEFAULT_REPORT: &str = "report --stdio -i {}";

/// Programs that nothing has been tuned to.
const UNTUNED: [&str; 4] = ["interpreter", "compiler", "jvm", "database"];
/// The large recording and that of one second, in each form.
const FORMS: [&str; 6] =
    ["stacks", "stacks-compressed", "stacks-piped", "second", "second-compressed", "second-piped"];

/// The speed-ups that are wanted beyond the least, by the name of the row.
const SPEED_UPS: [(&str, f64); 26] = [
    ("stacks-compressed: flat report", 7.0),
    ("stacks-compressed: report", 60.0),
    ("stacks-compressed: script", 25.0),
    ("build: flat report", 20.0),
    ("build-by-ferf: flat report", 30.0),
    ("stacks: report", 130.0),
    ("sched: report", 90.0),
    ("dwarf: report", 25.0),
    ("build: script", 30.0),
    ("stacks: script", 60.0),
    ("sched: script", 55.0),
    ("dwarf: script", 20.0),
    ("build: script into a pipe", 25.0),
    ("stacks: script into a pipe", 35.0),
    ("sched: script into a pipe", 35.0),
    ("second: script", 15.0),
    ("second: report", 15.0),
    ("stacks: annotate", 15.0),
    ("switches: sched latency", 15.0),
    ("switches: sched timehist", 15.0),
    ("stacks: PostgreSQL", 8.0),
    ("stacks: SQLite", 15.0),
    ("stacks: diff", 10.0),
    ("pt: script --itrace=b", 35.0),
    ("pt: script --call-trace", 25.0),
    ("pt: report", 30.0),
];

/// What perf lacks: a name, the command line, and the most default reports that it may take of `build` and `stacks`.
const VIEWS: [(&str, &str, Option<f64>); 9] = [
    ("summary", "report --summary -i {}", Some(1.3)),
    ("page", "flamegraph -i {} -o OUTPUT.html", Some(1.5)),
    ("pprof", "export --format pprof -i {} OUTPUT", Some(2.0)),
    ("Firefox", "export --format firefox -i {} OUTPUT", Some(3.0)),
    ("Perfetto", "export --format perfetto -i {} OUTPUT", Some(3.0)),
    ("picture", "flamegraph -i {} -o OUTPUT.svg", None),
    ("folded", "export --format folded -i {} -", None),
    ("lines", "report --lines -i {}", None),
    ("Parquet", "export --format parquet -i {} OUTPUT", None),
];
const MOST_MEGABYTES: f64 = 250.0;

struct Rows<'a> {
    bench: &'a Bench,
    /// Where the generated recordings are.
    folder: &'a Path,
    jobs: Vec<Job>,
}

pub fn all(bench: &Bench, folder: &Path) -> Result<Vec<Job>, String> {
    let mut rows = Rows { bench, folder, jobs: Vec::new() };
    rows.add_printing_and_reports();
    rows.add_other_readers()?;
    rows.add_databases()?;
    rows.add_hardware_traces()?;
    rows.add_commands_without_a_recording();
    rows.add_views();
    Ok(rows.jobs)
}

impl Rows<'_> {
    fn line(&self, recording: &str, words: &str) -> Line {
        let generated = Some(self.folder.join(format!("{recording}.data"))).filter(|path| path.exists());
        let path = generated.unwrap_or_else(|| self.bench.recording(recording).into());
        Line { words: words.replace("OUTPUT", OUTPUT), recording: (!recording.is_empty()).then_some(path) }
    }

    /// A job that perf does with the same command line.
    fn add(&mut self, recording: &str, what: &str, words: &str) -> &mut Job {
        let name = if recording.is_empty() { what.to_owned() } else { format!("{recording}: {what}") };
        let wanted = SPEED_UPS.iter().find(|(row, _)| *row == name);
        let for_perf = if recording == "jvm" { "jvm-injected" } else { recording };
        self.jobs.push(Job {
            name,
            line: self.line(recording, words),
            peer: Peer::Perf(self.line(for_perf, words)),
            target: wanted.map_or(Target::None, |&(_, least)| Target::AtLeast(least)),
            is_fed: recording.ends_with("-piped"),
            is_drained: what.ends_with("into a pipe"),
            is_repeatable: !recording.is_empty(),
            most_memory: None,
            most_written: None,
        });
        self.jobs.last_mut().expect("it has just been added")
    }

    fn add_printing_and_reports(&mut self) {
        for recording in FORMS.into_iter().chain(UNTUNED).chain(["sched", "dwarf", "build"]) {
            self.add(recording, "script", SCRIPT);
            self.add(recording, "flat report", FLAT);
            // perf's trees of `build` need more memory than it is given.
            if recording != "build" {
                self.add(recording, "report", REPORT);
            }
        }
        self.add("build-by-ferf", "flat report", FLAT);
        for recording in ["build", "stacks", "sched", "second"] {
            self.add(recording, "script into a pipe", SCRIPT);
        }
        self.add("second", "report into a pipe", REPORT);
        self.add("build", "flat report into a pipe", FLAT);
    }

    fn add_other_readers(&mut self) -> Result<(), String> {
        let flat =
            ["report", "--stdio", "-q", "--no-inline", "--no-children", "-g", "none", "-s", "sym", "-i"];
        let functions = printed(command(&self.bench.ferf, &flat).arg(self.bench.recording("stacks")))?;
        let hottest =
            functions.lines().find_map(|line| line.split_once("[.] ")).ok_or("stacks has no function")?;
        let annotate = format!("annotate --stdio -i {{}} {}", hottest.1.trim());
        for recording in FORMS {
            self.add(recording, "annotate", &annotate);
            self.add(recording, "counts of records", "report --stats -i {}");
            self.add(recording, "inject", "inject -i {} -o OUTPUT");
            self.add(recording, "evlist", "evlist -i {}");
            self.add(recording, "buildid-list", "buildid-list --with-hits -i {}");
            if !recording.ends_with("-piped") {
                self.add(recording, "diff", "diff {} {}");
            }
        }
        for recording in ["stacks", "second"] {
            self.add(recording, "header", "report --header-only -i {}");
        }
        self.add("second", "script -D", "script -D -i {}");
        self.add("switches", "sched latency", "sched -i {} latency");
        self.add("switches", "sched timehist", "sched -i {} timehist");
        self.add("switches", "sched timehist into a pipe", "sched -i {} timehist");
        Ok(())
    }

    fn add_databases(&mut self) -> Result<(), String> {
        let url = format!("{}/OUTPUT", export::server()?);
        for recording in ["stacks", "second"] {
            for (name, target) in [("SQLite", "OUTPUT"), ("PostgreSQL", &url)] {
                let script = format!("export-to-{}.py", name.to_lowercase());
                let theirs = format!("script --no-inline -i {{}} -s {script} OUTPUT all calls callchains");
                let theirs = Peer::Perf(self.line(recording, &theirs));
                self.add(recording, name, &format!("export --no-inline -i {{}} {target}")).peer = theirs;
            }
        }
        Ok(())
    }

    fn add_hardware_traces(&mut self) -> Result<(), String> {
        pt::Traces::generate(self.folder)?;
        self.add("pt", "script --itrace=b", "script --itrace=b -i {}");
        self.add("pt", "script --call-trace", "script --call-trace -i {}");
        self.add("pt", "report", DEFAULT_REPORT);
        self.add("pt-cycles", "report", DEFAULT_REPORT);
        spe::generate(self.folder)?;
        self.add("spe", "script", "script --kallsyms /dev/null -i {}");
        self.add("spe", "mem report", "mem report --stdio --kallsyms /dev/null -i {}");
        self.add(
            "spe",
            "mem report by function",
            "mem report --stdio --sort mem,sym --kallsyms /dev/null -i {}",
        );
        self.add("spe", "mem report -D", "mem report -D -i {}");
        Ok(())
    }

    fn add_commands_without_a_recording(&mut self) {
        for (name, words) in [("stat", "stat true"), ("record", "record -o OUTPUT true"), ("list", "list")] {
            self.add("", name, words);
        }
    }

    fn add_views(&mut self) {
        for recording in FORMS.into_iter().chain(UNTUNED).chain(["build"]) {
            for (name, words, most) in VIEWS {
                let most = most.filter(|_| matches!(recording, "build" | "stacks"));
                let size = self.line(recording, "").recording.and_then(|path| path.metadata().ok());
                let job = self.add_view(recording, name, words, most);
                if name == "Perfetto" {
                    job.most_written = most.and(size).map(|file| file.len() as f64 / 1e6);
                }
            }
        }
        for recording in ["stacks", "second"] {
            self.add_view(recording, "archive", "archive -i {} -o OUTPUT.tar.zst", None).is_repeatable =
                false;
            self.add_view(recording, "compare", "compare {} {}", None);
        }
        self.add_view("build", "compare", "compare {} {}", Some(2.5));
        self.add_view("sched", "critical path", "report --stdio --critical-path -i {}", Some(3.0));

        let Some(samply) = std::env::var_os("FERF_SAMPLY").map(PathBuf::from) else {
            return println!("SKIPPED the comparison with samply: set FERF_SAMPLY to that program");
        };
        for recording in ["build", "stacks"] {
            let theirs = self.line(recording, "import --save-only -o OUTPUT.json {}");
            let job = self.add(recording, "Firefox, beside samply", "export --format firefox -i {} OUTPUT");
            job.peer = Peer::Other(samply.clone(), theirs);
            job.target = Target::AtLeast(3.0);
        }
    }

    /// A job that is measured in default reports, of which it may take `most`.
    fn add_view(&mut self, recording: &str, name: &str, words: &str, most: Option<f64>) -> &mut Job {
        let report = Peer::OwnReport(self.line(recording, DEFAULT_REPORT));
        let job = self.add(recording, name, words);
        job.peer = report;
        job.target = most.map_or(Target::None, Target::AtMost);
        job.most_memory = most.map(|_| MOST_MEGABYTES);
        job
    }
}
