//! The `calls` table, the Python API and the timeline.

use ferf_testkit::assert_same_text;
use ferf_testkit::pt::{Kind, Plan};

use crate::database::{Database, Postgres, Sqlite};
use crate::*;

/// perf names the vdso after a temporary copy, and leaves fractions in `cbr`'s integers.
const TABLES: [&str; 13] = [
    "calls",
    "calls_view",
    "call_paths",
    "samples",
    "symbols",
    "threads",
    "comms",
    "ptwrite_view",
    "mwait_view",
    "pwre_view",
    "exstop_view",
    "pwrx_view",
    "(SELECT id, cbr, CAST(mhz AS integer) FROM cbr)",
];

fn same_rows_as_perf(plan: Plan, itrace: &str) {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(plan)) else { return };
    let options = format!("--no-inline --itrace={itrace}");
    scratch.run(perf, &format!("script {options} -s export-to-sqlite.py perf.db all calls callchains")).ok();
    let (theirs, ours) = (Sqlite(scratch.path("perf.db")), Sqlite::export(&scratch, &options));
    for table in &TABLES[..if itrace.contains('p') { 13 } else { 7 }] {
        let [expected, actual] =
            [&theirs, &ours].map(|it| it.rows(&format!("SELECT * FROM {table} ORDER BY 1")).join("\n"));
        assert_same_text(expected.as_bytes(), actual.as_bytes(), table);
    }
    assert!(ours.rows("SELECT id FROM calls").len() > 500);
    assert!(theirs.relations().iter().all(|name| ours.relations().contains(name)));
}

#[test]
fn rows_are_those_of_perfs_script() {
    same_rows_as_perf(usual(), "bwpi5us");
}

#[test]
fn through_the_kernel_and_across_gaps() {
    same_rows_as_perf(with_kernel(), "cr");
    same_rows_as_perf(snapshots(false), "b");
}

#[test]
fn every_call_that_ran_is_a_row_and_longjmp_abandons_its_frames() {
    let (Some(run), Some(scratch)) = (program(), recorded(Plan { is_plain: true, ..usual() })) else {
        return;
    };
    let database = Sqlite::export(&scratch, "--itrace=b");
    let count =
        |condition: &str| database.rows(&format!("SELECT id FROM calls_view WHERE {condition}")).len();
    let is_call = |kind: &Kind| matches!(kind, Kind::Call(_) | Kind::IndirectCall(_));
    let calls = run.path.iter().filter(|step| is_call(&step.1)).count();
    assert_eq!(
        count("call_id IN (SELECT id FROM samples WHERE branch_type = 3) AND flags IN ('', 'no return')"),
        calls
    );
    assert_eq!(count("symbol = 'descend' AND flags = 'no return'"), 3 * 71);
    assert_eq!(count("symbol = 'odd' AND flags = 'jump'"), 3 * 5);
}

/// perf, when it exports calls, takes these chains from the stack of those, with its made-up frames.
#[test]
fn sampled_chains_share_their_paths_with_calls() {
    let Some(scratch) = recorded(usual()) else { return };
    let sampled =
        "SELECT DISTINCT stack FROM stacks_view WHERE stack LIKE '%;main;one_round;insert' ORDER BY 1";
    let (with_calls, without) = ("--no-inline --itrace=cri10ig", "--no-inline --itrace=i10ig");
    let alone = Sqlite::export(&scratch, without).rows(sampled);
    let database = Sqlite::export(&scratch, with_calls);
    assert!(!alone.is_empty() && alone.iter().all(|stack| database.rows(sampled).contains(stack)));
    assert!(database.rows("SELECT parent_id FROM call_paths GROUP BY parent_id, symbol_id, ip HAVING count(*) > 1 AND parent_id > 0").is_empty());
}

#[test]
fn postgresql_and_parquet_get_the_same_calls() {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    let (Some(server), Some(scratch)) = (Postgres::new(), recorded(usual())) else { return };
    let file = Sqlite::export(&scratch, "--itrace=crwp");
    for _ in 0..2 {
        scratch.ferf(&format!("export --force --itrace=crwp {}", server.target())).ok();
    }
    for query in ["calls", "ptwrite_view", "power_events_view"]
        .map(|table| format!("SELECT * FROM {table} ORDER BY 1"))
    {
        assert_eq!(server.rows(&query), file.rows(&query));
    }
    scratch.ferf("export --itrace=cr --format parquet set").ok();
    let folder = scratch.path("set").read_dir().unwrap().next().unwrap().unwrap().path();
    let calls =
        SerializedFileReader::new(std::fs::File::open(folder.join("calls.parquet")).unwrap()).unwrap();
    assert_eq!(
        calls.metadata().file_metadata().num_rows() as usize,
        file.rows("SELECT id FROM calls WHERE id > 0").len()
    );
}

#[test]
fn scripts_see_what_they_see_in_perf() {
    const EVENTS: &str = "from perf_trace_context import *
def trace_begin(): print(perf_set_itrace_options(perf_script_context, 'crwpe'))
def process_event(event):
    del event['sample']['values']
    print(event['ev_name'], event['raw_buf'], sorted(event['sample'].items()), perf_sample_insn(perf_script_context))
def auxtrace_error(*error): print(error)";
    const TABLES: &str = "perf_db_export_mode = perf_db_export_calls = True
def call_path_table(*row): print('path', row)
def call_return_table(*row): print('call', row)
def sample_table(*row): print('sample', row)
def synth_data(*row): print('synth', row)";
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(atom())) else { return };
    scratch.write("events.py", EVENTS);
    scratch.write("tables.py", TABLES);
    let without_vdso =
        |text: String| text.lines().filter(|line| !line.contains("[vdso]")).collect::<Vec<_>>().join("\n");
    let text = scratch.same_after(&perf, "script -s events.py", without_vdso);
    assert!(text.starts_with("0\n") && text.contains("flags_disp") && text.contains("Overflow packet"));
    assert!(scratch.same(&perf, "script --itrace=w -s events.py").starts_with("1\n"));
    assert!(scratch.same(&perf, "script --itrace=crp -s tables.py").contains("synth"));
}

/// The fields of a protocol buffer: each one's number, and its value or bytes.
fn fields(mut bytes: &[u8]) -> Vec<(u64, u64, &[u8])> {
    let varint = |bytes: &mut &[u8]| {
        let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80).unwrap()).unwrap();
        digits.iter().rfold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f))
    };
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (tag, value) = (varint(&mut bytes), varint(&mut bytes));
        fields.push((
            tag >> 3,
            value,
            bytes.split_off(..if tag & 7 == 2 { value as usize } else { 0 }).unwrap(),
        ));
    }
    fields
}

#[test]
fn the_timeline_nests_the_calls_in_time() {
    let Some(scratch) = recorded(usual()) else { return };
    scratch.ferf("export --format perfetto calls.pftrace").ok();
    let bytes = std::fs::read(scratch.path("calls.pftrace")).unwrap();
    let field = |bytes, number| fields(bytes).into_iter().find(|field| field.0 == number);
    let (mut names, mut open, mut stacks, mut time) =
        (std::collections::HashMap::new(), Vec::new(), Vec::new(), 0);
    for (_, _, packet) in fields(&bytes) {
        if let Some((_, _, name)) = field(packet, 12).and_then(|interned| field(interned.2, 2)) {
            names.insert(field(name, 1).unwrap().1, str::from_utf8(field(name, 2).unwrap().2).unwrap());
        }
        let Some((_, _, event)) = field(packet, 11) else { continue };
        assert!(std::mem::replace(&mut time, field(packet, 8).unwrap().1) <= time);
        if field(event, 9).unwrap().1 == 1 {
            open.push(names[&field(event, 10).unwrap().1]);
            stacks.push(open.join(";"));
        } else {
            open.pop().unwrap();
        }
    }
    assert!(open.is_empty() && stacks.iter().any(|stack| stack.ends_with("main;one_round;insert;insert")));
    assert_eq!(
        stacks.len(),
        Sqlite::export(&scratch, "--itrace=b").rows("SELECT id FROM calls WHERE id > 0").len()
    );
}
