//! Python, Java, Node, .NET and Go, run with no flags. The programs mark the lines that they spend their time on.

mod harm;
mod languages;
mod others;
mod python;
mod views;

use std::fs;

use ferf_testkit::place::{Place, Running, until};
use ferf_testkit::tool;
use serde_json::Value;

/// One of the programs, in a folder of its own, and the runtime that runs it.
struct Program {
    place: Place,
    /// The name of its source file.
    source: &'static str,
    /// The command, before the arguments.
    command: String,
}

impl Program {
    fn python(interpreter: &str) -> Option<Program> {
        Program::new(interpreter, "hot.py", "hot.py")
    }

    fn node(interpreter: &str) -> Option<Program> {
        Program::new(interpreter, "hot.js", "hot.js")
    }

    fn java(machine: &str) -> Option<Program> {
        let program = Program::new(machine, "Hot.java", "-Xmx64m Hot")?;
        program.place.run(tool("javac")?, "--release 17 Hot.java");
        Some(program)
    }

    /// One for each language.
    fn each() -> impl Iterator<Item = Program> {
        [Program::python("python3.13"), Program::java("java"), Program::node("node24")].into_iter().flatten()
    }

    fn new(runtime: &str, source: &'static str, arguments: &str) -> Option<Program> {
        let place = Place::new()?;
        let command = format!("{} {arguments}", tool(runtime)?.display());
        fs::copy(crate::checkout("crates/ferf/tests/runtimes/programs").join(source), place.path(source))
            .unwrap();
        Some(Program { place, source, command })
    }

    /// Records `way` as the file `data`, for long enough that the runtime's start counts for little.
    fn record(&self, way: &str) {
        self.place.ferf(&format!("record -q --runtimes -F 997 -o data -- {} {way} 2", self.command));
    }

    /// Returns once the program's own code runs. `before` is a command to run it under.
    fn start(&self, before: &str, way: &str) -> Running {
        let log = self.place.path("log");
        let mut command = self.place.command("env", &format!("{before} {} {way} 600", self.command));
        let running = Running(command.stdout(fs::File::create(&log).unwrap()).spawn().unwrap());
        until("the program is up", || log.metadata().unwrap().len() > 0);
        running
    }

    /// The line that has `mark` as its comment, as `FILE:LINE`.
    fn line(&self, mark: &str) -> String {
        let source = fs::read_to_string(self.place.path(self.source)).unwrap();
        let index = source.lines().position(|line| line.ends_with(&format!(" {mark}"))).unwrap();
        format!("{}:{}", self.source, index + 1)
    }

    /// In `data`, the marked line costs most, and 95% of the stacks are whole.
    #[track_caller]
    fn assert_found(&self, mark: &str) {
        let verdict = verdict(&self.place, "");
        let first = verdict["lines"][0]["line"].as_str().unwrap_or_default();
        assert!(first.ends_with(&self.line(mark)), "{}: {verdict:#}", self.command);
        let folded = Folded::of(&self.place, "");
        let broken =
            folded.share(|stack| stack.contains("[cut short]") || stack.contains("[frames not read]"));
        assert!(broken <= 5.0, "{}: {broken:.1}% of stacks are not whole: {verdict:#}", self.command);
    }
}

/// Of the file `data`.
#[track_caller]
fn verdict(place: &Place, options: &str) -> Value {
    serde_json::from_str(&place.ferf(&format!("report --summary --json -i data {options}"))).unwrap()
}

/// The sentence of the verdict's doubt with this code.
fn doubt(verdict: &Value, code: &str) -> Option<String> {
    let index = verdict["doubt_codes"].as_array()?.iter().position(|other| other == code)?;
    Some(verdict["doubts"][index].as_str()?.to_owned())
}

/// Whether the tests may read a process that is not ferf's child. Yama forbids an ordinary user that.
fn may_attach() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    ferf_testkit::is_root() || !scope.is_ok_and(|scope| scope.trim() != "0")
}

/// The folded stacks of the file `data`.
struct Folded(String);

impl Folded {
    #[track_caller]
    fn of(place: &Place, options: &str) -> Folded {
        Folded(place.ferf(&format!("export --format folded -i data {options} -")))
    }

    /// In percent of all the weight.
    fn share(&self, is_meant: impl Fn(&str) -> bool) -> f64 {
        let weight = |is_counted: &dyn Fn(&str) -> bool| -> f64 {
            let stacks = self.0.lines().filter_map(|line| line.rsplit_once(' '));
            stacks
                .filter(|(stack, _)| is_counted(stack))
                .map(|(_, weight)| weight.parse::<f64>().unwrap())
                .sum()
        };
        100.0 * weight(&is_meant) / weight(&|_| true)
    }

    /// The share of the stacks that have frames which contain these, in this order from the root.
    fn share_of_path(&self, path: &[&str]) -> f64 {
        self.share(|stack| {
            let mut frames = stack.split(';');
            path.iter().all(|name| frames.any(|frame| frame.contains(name)))
        })
    }

    #[track_caller]
    fn assert_mostly(&self, path: &[&str]) {
        let share = self.share_of_path(path);
        assert!(share > 60.0, "{path:?} has {share:.1}% of\n{self}");
    }
}

/// The heaviest stacks.
impl std::fmt::Display for Folded {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut lines = Vec::from_iter(self.0.lines());
        lines.sort_by_key(|line| line.rsplit(' ').next().and_then(|weight| weight.parse::<u64>().ok()));
        lines.iter().rev().take(8).try_for_each(|line| writeln!(f, "{line}"))
    }
}
