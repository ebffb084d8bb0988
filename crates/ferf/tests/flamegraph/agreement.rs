//! Every command that shows stacks shows the same ones, with the same totals, whatever the recording and the filter.

use std::collections::BTreeMap;

use ferf_session::stack::{Engine, Policy};
use ferf_session::{Filter, Session, Times};
use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch};

use super::formats::firefox_stacks;
use super::recordings::*;

/// How many samples each stack has. A stack is the thread's name and its functions from the root, with `;` between.
type Stacks = BTreeMap<String, u64>;

const PERIOD: u64 = 1_000_000;
const CUT: &str = "[cut short]";

/// One sample, as it truly was.
struct Truth {
    at: At,
    comm: &'static str,
    functions: Vec<&'static str>,
}

/// Three threads on two CPUs, with deep, cut and kernel stacks. One thread is still sampled after its exit.
fn workload() -> (Script, Vec<Truth>) {
    let (mut script, mut truths, mut random) = (Script::new(&[clock()]), Vec::new(), Random(14));
    script.recording.feature(21, |f| f.u64(thread(0, 1).time).u64(thread(0, 9000).time));
    for time in 1..=9000 {
        let number = random.below(3) as i32;
        let at = At { cpu: random.below(2) as u32, ..thread(number, time) };
        let mut functions = vec![if number == 0 { "main" } else { "work" }];
        functions.extend((0..random.below(4)).map(|_| ["parse", "draw", "malloc"][random.below(3) as usize]));
        match time % 500 {
            0 => functions.extend(["descend"; 300]),
            1..50 => functions.extend(["sys_read", "copy_page"]),
            50..70 if number != 0 => _ = functions.splice(..0, ["?", "?"]),
            70 => _ = script.recording.round(),
            _ => {}
        }
        if time == 8000 {
            script.recording.exit(thread(2, time));
        }
        script.sample(at, &functions.join("|"));
        if functions[0] == "?" {
            functions.splice(..2, [CUT]);
        }
        truths.push(Truth { at, comm: if number == 0 { "app" } else { "worker" }, functions });
    }
    (script, truths)
}

fn count(stacks: impl IntoIterator<Item = (String, u64)>) -> Stacks {
    let mut counts = Stacks::new();
    stacks.into_iter().for_each(|(stack, count)| *counts.entry(stack).or_default() += count);
    counts
}

/// `script` and Python list every recorded address. Those at the root that lie nowhere are what others mark as cut.
fn listed<'a>(comm: &'a str, mut leaf_first: Vec<&'a str>) -> (String, u64) {
    if let Some(last) =
        leaf_first.iter().rposition(|name| *name != "[unknown]").filter(|last| last + 1 < leaf_first.len())
    {
        leaf_first.splice(last + 1.., [CUT]);
    }
    leaf_first.push(comm);
    leaf_first.reverse();
    (leaf_first.join(";"), 1)
}

fn of_script(scratch: &Scratch, options: &str) -> Stacks {
    let text = scratch.ferf(&format!("script -F comm,ip,sym {NAMES} {options}")).ok();
    count(text.split_terminator("\n\n").map(|sample| {
        let mut lines = sample.lines().map(|line| line.split_whitespace().last().unwrap());
        listed(lines.next().unwrap(), lines.collect())
    }))
}

fn of_python(scratch: &Scratch, options: &str) -> Stacks {
    let names = "[frame.get('sym', {}).get('name', '[unknown]') for frame in sample['callchain']]";
    scratch.write("stacks.py", format!("def process_event(sample):\n    print(sample['comm'], *{names})\n"));
    let text = scratch.ferf(&format!("script {NAMES} {options} -s stacks.py")).ok();
    count(text.lines().map(|line| {
        let (comm, names) = line.split_once(' ').unwrap();
        listed(comm, names.split(' ').collect())
    }))
}

fn of_report(scratch: &Scratch, options: &str) -> Stacks {
    let line =
        format!("report --stdio -q --no-children -s comm,cpu -g folded,0,caller,count {NAMES} {options}");
    let (text, mut comm) = (scratch.ferf(&line).ok(), "");
    let only_comm = options.split_once("-c ").map(|(_, name)| name);
    count(text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(|line| {
        if line.split_whitespace().next().unwrap().ends_with('%') {
            comm = only_comm.unwrap_or(line.split_whitespace().nth(1).unwrap());
            return None;
        }
        let (samples, stack) = line.split_once(' ').unwrap();
        Some((format!("{comm};{stack}"), samples.parse().expect(line)))
    }))
}

fn of_folded(scratch: &Scratch, options: &str) -> Stacks {
    let text = scratch.ferf(&format!("export {NAMES} {options} --format folded -")).ok();
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    count(lines.map(|(stack, period)| (stack.to_owned(), period.parse::<u64>().unwrap() / PERIOD)))
}

fn of_sqlite(scratch: &Scratch, options: &str) -> Stacks {
    scratch.ferf(&format!("export --force {NAMES} {options} out.db")).ok();
    let database = rusqlite::Connection::open(scratch.path("out.db")).unwrap();
    let query =
        "SELECT iif(pid = tid, 'app;', 'worker;') || stack, count(*) FROM sample_stacks_view GROUP BY 1";
    let mut query = database.prepare(query).unwrap();
    count(
        query
            .query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))
            .unwrap()
            .map(Result::unwrap),
    )
}

/// The total of the picture, in samples.
fn of_picture(scratch: &Scratch, options: &str) -> String {
    let tips = draw(scratch, &format!("{NAMES} {options}"));
    tips[0].strip_prefix("all: ").unwrap().split(',').next().unwrap().to_owned()
}

fn of_library(scratch: &Scratch, input: &str, filter: Filter) -> Stacks {
    let mut options = ferf_session::Options::default();
    options.search.symfs = Some(scratch.path(""));
    options.search.kallsyms = Some(scratch.path("kallsyms"));
    let recording = ferf_session::data::Recording::open(&scratch.path(input)).unwrap();
    let mut session = Session::new(recording, options).unwrap();
    session.set_filter(filter).unwrap();
    let engine = Engine::new(Policy::default());
    let tables = engine.tables();
    let folded = session.fold(
        || (engine.resolver(), Vec::new()),
        |(resolver, stacks), item| {
            let sites = resolver.stack(&item.sampled(&item.sample()?)).sites(tables).rev();
            let names = sites.map(|site| tables.name(tables.site(site).outermost().function).unwrap());
            let names = Vec::from_iter([item.task.comm].into_iter().chain(names));
            stacks.push((String::from_utf8(names.join(&b';')).unwrap(), 1));
            Ok(())
        },
    );
    folded.result.unwrap();
    count(folded.states.into_iter().flat_map(|(_, stacks)| stacks))
}

/// A filter's options, the same for the library, and the samples that truly pass it.
type Case = (&'static str, fn(&mut Filter), fn(&Truth) -> bool);

const FILTERS: [Case; 8] = [
    ("", |_| {}, |_| true),
    (
        "--time 2.0005,9.5",
        |it| it.times = Times::parse("2.0005,9.5").ok(),
        |it| (2_000_500_000..=9_500_000_000).contains(&it.at.time),
    ),
    ("-C 1", |it| it.cpus = ferf_session::data::CpuSet::from_list("1"), |it| it.at.cpu == 1),
    ("-c worker", |it| it.comms = Some(["worker"].into_iter().collect()), |it| it.comm == "worker"),
    ("--pid 500", |it| it.pids = Some([APP].into()), |_| true),
    ("--tid 502", |it| it.tids = Some([APP + 2].into()), |it| it.at.tid == APP + 2),
    (
        "--dsos app.so",
        |it| it.dsos = Some(["app.so"].into_iter().collect()),
        |it| it.functions.last() != Some(&"copy_page"),
    ),
    (
        "-S malloc,descend",
        |it| it.symbols = Some(["malloc", "descend"].into_iter().collect()),
        |it| matches!(it.functions.last(), Some(&("malloc" | "descend"))),
    ),
];

#[test]
fn every_consumer_gives_the_true_stacks_of_each_kind_of_recording_with_each_filter() {
    let Some(_) = ferf_testkit::tool("python3") else { return };
    let (script, truths) = workload();
    let (scratch, recording) = (script.scratch(), &script.recording);
    scratch.write("piped", recording.pipe());
    scratch.write("compressed", recording.compressed(81, 4096).file());
    recording.write_directory(&scratch.path("folder"), 6);
    assert!(scratch.path("perf.data").metadata().unwrap().len() > 1 << 19);

    for (kind, input) in ["perf.data", "piped", "compressed", "folder"].into_iter().enumerate() {
        for (index, (filter, set_filter, passes)) in FILTERS.into_iter().enumerate() {
            let passed = Vec::from_iter(truths.iter().filter(|truth| passes(truth)));
            let expected = count(
                passed.iter().map(|truth| (format!("{};{}", truth.comm, truth.functions.join(";")), 1)),
            );
            let options = format!("--jobs {} -i {input} {filter}", 1 + (kind + index) % 3);
            let mut library_filter = Filter::default();
            set_filter(&mut library_filter);
            for (consumer, actual) in [
                ("script", of_script(&scratch, &options)),
                ("Python", of_python(&scratch, &options)),
                ("report", of_report(&scratch, &options)),
                ("folded", of_folded(&scratch, &options)),
                ("Firefox", firefox_stacks(&scratch, &options)),
                ("SQLite", of_sqlite(&scratch, &options)),
                ("the library", of_library(&scratch, input, library_filter)),
            ] {
                let wrong = expected.iter().find(|(stack, count)| actual.get(*stack) != Some(count));
                assert!(
                    actual == expected,
                    "{consumer} with `{options}`: {wrong:?} in {:?}",
                    actual.first_key_value()
                );
            }
            let seconds = passed.len() as f64 / 1000.0;
            assert_eq!(
                of_picture(&scratch, &options),
                format!("{seconds:.2} s"),
                "the picture with `{options}`"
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
