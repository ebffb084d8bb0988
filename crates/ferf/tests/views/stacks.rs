//! Reads whole stacks back from the commands that show them.

use std::collections::BTreeMap;
use std::time::Instant;

use ferf_profile::{CallTree, Detail, Order, Reader, Selection};
use ferf_session::data::{Record, Recording, kind};
use ferf_session::stack::{Engine, Policy};
use ferf_session::{Filter, Session, Window};
use ferf_testkit::app::NAMES;
use ferf_testkit::scratch::Scratch;

use super::workloads::CUT;

/// The milliseconds of each stack. A stack is the thread's name and its functions from the root, with `;` between.
pub type Stacks = BTreeMap<String, u64>;

pub fn count(stacks: impl IntoIterator<Item = (String, u64)>) -> Stacks {
    let mut counts = Stacks::new();
    stacks.into_iter().for_each(|(stack, count)| *counts.entry(stack).or_default() += count);
    counts.retain(|_, count| *count != 0);
    counts
}

#[track_caller]
pub fn milliseconds(nanoseconds: &str) -> u64 {
    (nanoseconds.parse::<f64>().expect(nanoseconds) / 1e6).round() as u64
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

pub fn of_script(scratch: &Scratch, options: &str) -> Stacks {
    let text = scratch.ferf(&format!("script -F comm,ip,sym {NAMES} {options}")).ok();
    count(text.split_terminator("\n\n").map(|sample| {
        let mut lines = sample.lines().map(|line| line.split_whitespace().last().unwrap());
        listed(lines.next().unwrap(), lines.collect())
    }))
}

pub fn of_python(scratch: &Scratch, options: &str) -> Stacks {
    let names = "[frame.get('sym', {}).get('name', '[unknown]') for frame in sample['callchain']]";
    scratch.write("stacks.py", format!("def process_event(sample):\n    print(sample['comm'], *{names})\n"));
    let text = scratch.ferf(&format!("script {NAMES} {options} -s stacks.py")).ok();
    count(text.lines().map(|line| {
        let (comm, names) = line.split_once(' ').unwrap();
        listed(comm, names.split(' ').collect())
    }))
}

pub fn of_report(scratch: &Scratch, options: &str) -> Stacks {
    let line =
        format!("report --stdio -q --no-children -s comm,cpu -g folded,0,caller,period {NAMES} {options}");
    let (text, mut comm) = (scratch.ferf(&line).ok(), "");
    let only_comm = options.contains("--comms worker").then_some("worker");
    count(text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(|line| {
        if line.split_whitespace().next().unwrap().ends_with('%') {
            comm = only_comm.unwrap_or(line.split_whitespace().find(|word| !word.ends_with('%')).unwrap());
            return None;
        }
        let (period, stack) = line.split_once(' ').unwrap();
        Some((format!("{comm};{stack}"), milliseconds(period)))
    }))
}

pub fn of_folded(scratch: &Scratch, options: &str) -> Stacks {
    let text = scratch.ferf(&format!("export {NAMES} {options} --format folded -")).ok();
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    count(lines.map(|(stack, period)| (stack.to_owned(), milliseconds(period))))
}

pub fn of_sqlite(scratch: &Scratch, options: &str) -> Stacks {
    scratch.ferf(&format!("export --force {NAMES} {options} out.db")).ok();
    let database = rusqlite::Connection::open(scratch.path("out.db")).unwrap();
    let query = "SELECT iif(pid = tid, 'app;', 'worker;') || stack, (sum(period) + 500000) / 1000000 \
         FROM sample_stacks_view WHERE event IN ('cpu-clock', 'wall time') GROUP BY 1";
    let mut query = database.prepare(query).unwrap();
    count(
        query
            .query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))
            .unwrap()
            .map(Result::unwrap),
    )
}

fn library_options(scratch: &Scratch) -> ferf_session::Options {
    let mut options = ferf_session::Options::default();
    options.search.symfs = Some(scratch.path(""));
    options.search.kallsyms = Some(scratch.path("kallsyms"));
    options
}

/// `top` takes only a live target, so this fills its window and reads it as a refresh does, with no fading.
pub fn of_window(scratch: &Scratch, input: &str, filter: Filter) -> Stacks {
    let options = library_options(scratch);
    let Recording { header, mut records, .. } = Recording::open(&scratch.path(input)).unwrap();
    let endian = header.endian;
    let mut window = Window::new(header, options.search.clone()).unwrap();
    let now = Instant::now();
    let begin = [kind::FINISHED_INIT.to_le_bytes(), [0, 0, 8, 0]].concat();
    window.add(&Record::parse(&begin, endian).unwrap(), &[], now).unwrap();
    while let Some(found) = records.next_record().unwrap() {
        window.add(&found.record, found.payload, now).unwrap();
    }
    window.close(now).unwrap();
    let mut session = window.replay(options, now, |_| 1.0, usize::MAX, |_| true).unwrap();
    session.set_filter(filter).unwrap();
    let selection = Selection { filter: session.filter(), ..Selection::default() };
    let reading = Reader::new(&session, &selection, Detail::STACKS).read(session, Order::default());
    reading.result.unwrap();
    let tree = CallTree::of(&reading.profile);
    count((0..).zip(tree.own_costs(false)).map(|(leaf, cost)| {
        let mut names = Vec::from_iter(tree.stack(leaf).map(|node| tree.function(node).label()));
        names.reverse();
        (names.join(";"), cost.count)
    }))
}

pub fn of_library(scratch: &Scratch, input: &str, filter: Filter) -> Stacks {
    let recording = Recording::open(&scratch.path(input)).unwrap();
    let mut session = Session::new(recording, library_options(scratch)).unwrap();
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
