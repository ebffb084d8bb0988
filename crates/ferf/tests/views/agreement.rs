//! Every view gives the true figures, whatever the kind of recording and the selection.

use ferf_session::{Filter, Times};
use ferf_testkit::app::*;
use ferf_testkit::recording::*;
use ferf_testkit::scheduler::handover;
use ferf_testkit::scratch::Scratch;
use ferf_testkit::tab::Tab;
use ferf_testkit::tool;
use ferf_testkit::views::{draw, firefox_stacks};

use super::functions::{self, Functions};
use super::stacks::*;
use super::workloads::{self, Truth};

/// A filter's options, the same for the library, and the samples that truly pass it.
type Case = (&'static str, fn(&mut Filter), fn(&Truth) -> bool);

const FILTERS: [Case; 8] = [
    ("", |_| {}, |_| true),
    (
        "--time 1.2500001,8.5",
        |it| it.times = Times::parse("1.2500001,8.5").ok(),
        |it| (1_250_000_100..=8_500_000_000).contains(&it.at.time),
    ),
    ("--cpu 1", |it| it.cpus = ferf_session::data::CpuSet::from_list("1"), |it| it.at.cpu == 1),
    ("--comms worker", |it| it.comms = Some(["worker"].into_iter().collect()), |it| it.comm == "worker"),
    ("--pid 500", |it| it.pids = Some([APP].into()), |_| true),
    ("--tid 502", |it| it.tids = Some([APP + 2].into()), |it| it.at.tid == APP + 2),
    (
        "--dsos app.so",
        |it| it.dsos = Some(["app.so"].into_iter().collect()),
        |it| !["copy_page", "[", "JS:", "Builtin:"].iter().any(|other| it.leaf().starts_with(other)),
    ),
    (
        "-S descend,draw,JS:hot",
        |it| it.symbols = Some(["descend", "draw", "JS:hot"].into_iter().collect()),
        |it| matches!(it.leaf(), "descend" | "draw" | "JS:hot"),
    ),
];

/// The forms in which a recording is stored.
const FORMS: [&str; 4] = ["perf.data", "piped", "compressed", "folder"];

/// What a profile is of, which decides the commands that can show it.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Samples,
    /// The samples of the clock, in a recording that has the scheduler's events too.
    OneEvent,
    Elapsed,
    /// Generated code. Listings and databases keep its names as they were recorded.
    Generated,
}

#[test]
fn every_view_gives_the_true_figures_of_each_kind_of_recording_under_each_selection() {
    let (Some(_), Some(_), Some(mut tab)) = (tool("python3"), tool("go"), Tab::start()) else { return };
    let (busy, samples) = workloads::busy();
    assert!(busy.recording.file().len() > 1 << 19, "it must fill several batches");
    for (script, kind, choice, truths) in [
        (busy, Kind::Samples, "", samples),
        (handover(), Kind::OneEvent, "", workloads::running()),
        (handover(), Kind::Elapsed, "--wall", workloads::wall_time()),
        (handover(), Kind::Elapsed, "--critical-path", workloads::critical_path()),
        (workloads::javascript(), Kind::Generated, "", workloads::with_interpreter()),
        (workloads::javascript(), Kind::Generated, "--hide-interpreter", workloads::without_interpreter()),
    ] {
        let scratch = script.scratch();
        scratch.write("piped", script.recording.pipe());
        scratch.write("compressed", script.recording.compressed(81, 4096).file());
        script.recording.write_directory(&scratch.path("folder"), 7 + usize::from(kind == Kind::Generated));
        for (number, input) in FORMS.into_iter().enumerate() {
            for (index, filter) in FILTERS.into_iter().enumerate() {
                let truths = Vec::from_iter(truths.iter().filter(|truth| filter.2(truth)));
                let options = format!("--jobs {} -i {input} {choice} {}", 1 + (number + index) % 3, filter.0);
                let asked = Asked { scratch: &scratch, kind, input, choice, filter, options, truths };
                if !asked.truths.is_empty() {
                    asked.check_stacks();
                    asked.check_functions(&mut tab);
                }
            }
        }
    }
}

/// One recording under one selection.
struct Asked<'a> {
    scratch: &'a Scratch,
    kind: Kind,
    input: &'a str,
    choice: &'a str,
    filter: Case,
    options: String,
    truths: Vec<&'a Truth>,
}

impl Asked<'_> {
    /// `report` shows every event unless it is given one.
    fn for_report(&self) -> String {
        format!("{} --event cpu-clock", self.options)
    }

    #[track_caller]
    fn assert_same(&self, view: &str, expected: &Stacks, actual: &Stacks) {
        let missing = expected.iter().find(|(stack, cost)| actual.get(*stack) != Some(cost));
        let extra = actual.iter().find(|(stack, cost)| expected.get(*stack) != Some(cost));
        assert!(actual == expected, "{view} with `{}` has {extra:?}, and lacks {missing:?}", self.options);
    }

    fn check_stacks(&self) {
        let Asked { scratch, options, .. } = self;
        let stack = |truth: &&Truth| (format!("{};{}", truth.comm, truth.functions.join(";")), 1);
        let expected = count(self.truths.iter().map(stack));
        self.assert_same("report", &expected, &of_report(scratch, &self.for_report()));
        self.assert_same("folded", &expected, &of_folded(scratch, options));
        // Its weights are in no unit.
        let weights = firefox_stacks(scratch, options);
        let scale = self.truths.len() as f64 / weights.values().sum::<u64>() as f64;
        let scaled =
            weights.into_iter().map(|(stack, weight)| (stack, (weight as f64 * scale).round() as u64));
        self.assert_same("Firefox", &expected, &count(scaled));
        if self.kind != Kind::Generated {
            self.assert_same("SQLite", &expected, &of_sqlite(scratch, options));
        }
        if self.kind == Kind::Samples {
            let filter = || {
                let mut filter = Filter::default();
                self.filter.1(&mut filter);
                filter
            };
            self.assert_same("script", &expected, &of_script(scratch, options));
            self.assert_same("Python", &expected, &of_python(scratch, options));
            self.assert_same("the library", &expected, &of_library(scratch, self.input, filter()));
            self.assert_same("top's window", &expected, &of_window(scratch, self.input, filter()));
        }
    }

    fn check_functions(&self, tab: &mut Tab) {
        let Asked { scratch, options, .. } = self;
        let expected: Functions = count(self.truths.iter().map(|truth| (truth.leaf().to_owned(), 1)));
        let total = self.truths.len() as u64;
        self.assert_same("report", &expected, &functions::of_report(scratch, &self.for_report()));
        self.assert_same("pprof", &expected, &functions::of_pprof(scratch, options));
        let diff = functions::of_diff(scratch, self.input, &format!("{} {}", self.choice, self.filter.0));
        self.assert_same("diff", &expected, &diff);
        // `compare` has no filters and no critical path, and names a wait after the function that waited.
        if self.filter.0.is_empty() && self.choice != "--critical-path" {
            let name = |truth: &Truth| match truth.functions[..] {
                [.., waiter, "schedule", wait] => format!("{wait} in {waiter}"),
                _ => truth.leaf().to_owned(),
            };
            let by_waiter = count(self.truths.iter().map(|truth| (name(truth), 1)));
            self.assert_same("compare", &by_waiter, &functions::of_compare(scratch, self.input, self.choice));
        }
        let mut with_code = expected.clone();
        with_code.retain(|name, _| !name.starts_with('['));
        self.assert_same("--lines", &with_code, &functions::of_lines(scratch, &self.for_report()));
        // Neither the kernel's code nor generated code is there to be read.
        if self.kind != Kind::Generated {
            with_code.remove("copy_page");
            self.assert_same("annotate", &with_code, &functions::of_annotate(scratch, options));
        }
        let drawn = functions::of_picture(scratch, options);
        assert!(
            (drawn - total as f64).abs() <= 5.0,
            "the picture with `{options}` has {drawn} of {total} ms"
        );

        let (measured, named) = functions::of_verdict(scratch, options);
        assert_eq!(measured, total, "the verdict with `{options}`");
        let mut costliest =
            Vec::from_iter(expected.clone().into_iter().filter(|(name, _)| !name.starts_with('[')));
        costliest.sort_by_key(|&(_, cost)| std::cmp::Reverse(cost));
        costliest.truncate(3);
        costliest.retain(|&(_, cost)| 100 * cost >= total);
        self.assert_same("the verdict", &count(costliest), &named);

        let (table, above) = functions::of_page(tab, scratch, options, total);
        self.assert_same("the page", &expected, &table);
        assert_eq!(above.len(), named.len(), "the page's verdict with `{options}`: {above:?}");
        for (name, percent) in above {
            let share = 100.0 * named[&name] as f64 / total as f64;
            assert!(
                (percent - share).abs() < 0.051,
                "the page's verdict with `{options}`: {percent}% for {name}"
            );
        }
    }
}

#[test]
fn a_caller_is_named_from_its_call_instruction() {
    let mut script = Script::new(&[clock()]);
    script.sample(thread(0, 1), "next_door|ends_in_a_call|leaf");
    // The return address of `ends_in_a_call` is the first byte of `next_door`.
    let (leaf, next_door) = (0x40_0104, 0x40_0300);
    script.recording.sample(USER, thread(0, 2), leaf, |f| f.counted(&[CONTEXT_USER, leaf, next_door]));
    let scratch = script.scratch();
    let expected = count([("app;ends_in_a_call;leaf".to_owned(), 1)]);
    let options = "--time 1.0015,";
    for actual in [of_script, of_report, of_folded, of_sqlite].map(|consumer| consumer(&scratch, options)) {
        assert_eq!(actual, expected);
    }
    assert!(scratch.ferf(&format!("script {NAMES} {options}")).ok().contains("400300 ends_in_a_call+0x100"));
}

#[test]
fn a_wait_has_the_same_binary_in_a_report_and_a_diff() {
    let scratch = handover().scratch();
    for view in ["report --stdio --no-children -g none", "diff"] {
        let inputs = if view == "diff" { "perf.data perf.data" } else { "" };
        let text = scratch.ferf(&format!("{view} --wall -s dso {NAMES} {inputs}")).ok();
        assert!(text.contains("[waiting]") && !text.contains("[unknown]"), "{text}");
    }
}

#[test]
fn throttled_samples_count_as_lost() {
    let mut script = one_second();
    let interval = 1_000_000;
    // The kernel stops the event for 3 ms, ten times.
    for start in (0..10).map(|tick| 1_000_000_000 + tick * 4 * interval) {
        for (kind, time) in [(5, start), (6, start + 3 * interval)] {
            script.recording.sideband(kind, 0, thread(0, 999), |f| f.words(&[time, 1, 1]));
        }
    }
    let scratch = script.scratch();
    let verdict = scratch.ferf("report --summary").ok();
    assert!(verdict.contains("30 samples (2.9%) were lost; the kernel throttled"), "{verdict}");
}

#[test]
fn lost_samples_show_in_the_picture_and_the_database() {
    let mut script = one_second();
    script.recording.sideband(13, 0, thread(0, 999), |f| f.u64(1002));
    let scratch = script.scratch();
    draw(&scratch, NAMES);
    assert!(
        std::fs::read_to_string(scratch.path("out.svg")).unwrap().contains("1002 samples (50.0%) were lost")
    );
    scratch.ferf("export out.db").ok();
    let database = rusqlite::Connection::open(scratch.path("out.db")).unwrap();
    let lost =
        database.query_row("SELECT value FROM ferf_export WHERE key = 'lost_samples'", [], |row| row.get(0));
    assert_eq!(lost, Ok("1002".to_owned()));
}
