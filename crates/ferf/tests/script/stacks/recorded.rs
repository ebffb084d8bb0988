//! Builds a program, records it with perf, and reads what `script` prints of it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use ferf_testkit::{stdout_of, tool};

pub struct Recorded {
    pub build: String,
    perf: PathBuf,
    folder: tempfile::TempDir,
}

/// One sample's lines.
pub type Sample = Vec<String>;

impl Recorded {
    /// In `build`, `@name` is one of the test programs, and `app` must be the result.
    pub fn new(build: &str, call_graph: &str) -> Option<Recorded> {
        let (perf, folder) = (ferf_testkit::perf()?, tempfile::tempdir().unwrap());
        ferf_testkit::may_record()?;
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/script/stacks/programs");
        let (compiler, arguments) = build.split_once(' ').unwrap();
        let arguments = arguments
            .split(' ')
            .map(|word| word.strip_prefix('@').map_or(word.into(), |name| programs.join(name)));
        stdout_of(
            Command::new(tool(compiler)?)
                .args(arguments)
                .env("GOCACHE", folder.path().join("go"))
                .current_dir(&folder),
        );
        let recorded = Recorded { build: build.to_owned(), perf, folder };
        recorded.record(call_graph);
        Some(recorded)
    }

    pub fn record(&self, call_graph: &str) {
        let mut record = self.command(&self.perf);
        record.args([
            "record",
            "-q",
            "-e",
            "cpu-clock:u",
            "--user-callchains",
            "-c",
            "250000",
            "-m",
            &ferf_testkit::ring_pages(1024).to_string(),
            "--no-bpf-event",
            "-o",
            "perf.data",
        ]);
        stdout_of(
            record.args((!call_graph.is_empty()).then(|| format!("--call-graph={call_graph}"))).arg("./app"),
        );
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = ferf_testkit::command_at_home(program, self.folder.path());
        command.env_remove("PERF_BUILDID_DIR").env_remove("DEBUGINFOD_URLS");
        command
    }

    pub fn by_perf(&self, options: &str) -> Vec<u8> {
        stdout_of(self.command(&self.perf).arg("script").args(options.split_whitespace()))
    }

    pub fn run_ferf(&self, options: &str) -> Output {
        let mut ferf = self.command(crate::FERF.as_ref());
        let output = ferf.arg("script").args(options.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output
    }

    pub fn by_ferf(&self, options: &str) -> Vec<u8> {
        self.run_ferf(options).stdout
    }

    /// Each sample as perf and as ferf print it, but for those in the dynamic linker: most of that is
    /// in the 64 KB for which perf finds no debug data.
    pub fn by_both(&self, options: &str) -> Vec<(Sample, Sample)> {
        // perf takes every address of a chain for a frame.
        let ferf = samples(&self.by_ferf(&format!("{options} --keep-unmapped")));
        let perf = samples(&self.by_perf(options));
        assert_eq!(perf.len(), ferf.len(), "{}", self.build);
        // perf drops a whole chain for one stray value that looks like a marker.
        let (dropped, pairs): (Vec<_>, Vec<_>) =
            perf.into_iter().zip(ferf).partition(|(perf, ferf)| perf.len() == 1 && ferf.len() > 1);
        assert!(10 * dropped.len() < pairs.len(), "{}: {dropped:?}", self.build);
        let pairs = pairs.into_iter();
        pairs.filter(|(_, ferf)| !ferf.iter().any(|line| line.contains("/ld-linux"))).collect()
    }
}

pub fn samples(text: &[u8]) -> Vec<Sample> {
    let text = String::from_utf8_lossy(text);
    text.split_terminator("\n\n").map(|sample| sample.lines().map(str::to_owned).collect()).collect()
}

/// Which of the programs' four functions a sample has, outermost first, as in `main outer middle*`
/// where the last is inlined.
pub fn known_path(sample: &Sample) -> String {
    let known = |line: &String| {
        let (_, name) = line.strip_prefix('\t')?.trim_start().split_once(' ')?;
        let name = name.trim_start_matches("void ").split(['(', '<', '+']).next()?;
        let name = ["known::", "work::Runner::", "work::", "main.", ""]
            .iter()
            .find_map(|scope| name.strip_prefix(scope))?;
        let name =
            name.split('.').next().filter(|name| ["main", "outer", "middle", "leaf"].contains(name))?;
        // What a lambda inside `leaf` is called begins like `leaf` itself.
        (!line.contains("{lambda") && !line.contains("{closure"))
            .then(|| name.to_owned() + if line.ends_with("(inlined)") { "*" } else { "" })
    };
    let mut path: Vec<String> = sample.iter().rev().filter_map(known).collect();
    // Rust has a C `main` too.
    path.dedup();
    path.join(" ")
}
