//! The `calls` table, the Python API and the timeline.

use ferf_testkit::assert_same_text;
use ferf_testkit::pt::{Kind, Plan};

use super::*;
use crate::export::database::{Database, Postgres, Sqlite};

/// The columns that hold times or IPC.
const ESTIMATES: [&str; 9] = [
    "time",
    "call_time",
    "return_time",
    "elapsed_time",
    "insn_count",
    "cyc_count",
    "IPC",
    "c_time",
    "rel_time",
];

/// Both programs' exports.
fn exported(plan: Plan, itrace: &str) -> Option<(Scratch, [Sqlite; 2])> {
    let (perf, scratch) = (ferf_testkit::perf()?, recorded(plan)?);
    let options = format!("--no-inline --itrace={itrace}");
    scratch.run(perf, &format!("script {options} -s export-to-sqlite.py perf.db all calls callchains")).ok();
    let databases = [Sqlite(scratch.path("perf.db")), Sqlite::export(&scratch, &options)];
    Some((scratch, databases))
}

#[track_caller]
fn assert_same_rows(databases: &[Sqlite; 2], query: &str) {
    let [expected, actual] = databases.each_ref().map(|it| it.rows(query).join("\n"));
    assert!(!actual.is_empty(), "{query}");
    assert_same_text(expected.as_bytes(), actual.as_bytes(), query);
}

/// `dsos` is left out, since perf names the vdso after a temporary copy.
#[test]
fn rows_are_those_of_perfs_script() {
    let Some((_scratch, databases)) = exported(on_one_cpu(usual()), "bwpi500i") else { return };
    let same_table = |table: &str, condition: &str| {
        let mut columns = databases[0].rows(&format!("SELECT name FROM pragma_table_info('{table}')"));
        columns.retain(|column| !ESTIMATES.contains(&column.as_str()));
        assert_same_rows(
            &databases,
            &format!("SELECT {} FROM {table} {condition} ORDER BY 1", columns.join(", ")),
        );
    };
    for table in ["calls", "calls_view", "call_paths", "symbols", "threads", "comms"] {
        same_table(table, "");
    }
    for event in ["ptwrite", "mwait", "pwre", "exstop", "pwrx"] {
        same_table(&format!("{event}_view"), "");
    }
    same_table(
        "samples",
        "WHERE id NOT IN (SELECT id FROM cbr UNION SELECT id FROM ptwrite WHERE NOT exact_ip)",
    );
    // perf leaves fractions in these integers.
    assert_same_rows(&databases, "SELECT id, cbr, CAST(mhz AS integer) FROM cbr ORDER BY 1");

    let [theirs, ours] = &databases;
    assert!(theirs.relations().iter().all(|name| ours.relations().contains(name)));
    let sum = |column| {
        format!("(SELECT sum({column}) FROM samples WHERE id > call_id AND id <= return_id AND evsel_id = 3)")
    };
    let untrue = format!(
        "SELECT id FROM calls WHERE id > 0 AND flags = 0 AND (call_time <> (SELECT time FROM samples WHERE id = call_id)
         OR return_time <> (SELECT time FROM samples WHERE id = return_id) OR insn_count <> {} OR cyc_count <> {})",
        sum("insn_count"),
        sum("cyc_count"),
    );
    assert_eq!(ours.rows("SELECT name FROM selected_events WHERE id = 3"), ["branches:uh"]);
    assert!(
        ours.rows(&untrue).is_empty() && ours.rows("SELECT id FROM calls WHERE cyc_count > 0").len() > 100
    );
}

/// Calls that end together may come in any order. After a gap, perf makes up other frames below the first real call.
#[test]
fn through_the_kernel_and_across_gaps() {
    let kernel = Plan { samples_interrupts: false, ..on_one_cpu(with_kernel()) };
    for (plan, itrace, parent, condition) in
        [(kernel, "cr", "p.call_id", "TRUE"), (snapshots(false), "b", "0", "c.flags = 0")]
    {
        let Some((_scratch, databases)) = exported(plan, itrace) else { return };
        let calls = format!(
            "SELECT c.thread_id, c.call_id, c.return_id, c.branch_count, c.flags, s.name, {parent} FROM calls c
             JOIN call_paths ON call_paths.id = c.call_path_id JOIN symbols s ON s.id = symbol_id
             JOIN calls p ON p.id = c.parent_id WHERE symbol_id > 0 AND {condition} ORDER BY 1, 2, 3, 4"
        );
        assert_same_rows(&databases, &calls);
        assert!(databases[1].rows(&calls).len() > 500);
    }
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
    name, raw, sample = event['ev_name'], event['raw_buf'], event['sample']
    assert sample.pop('time') > 10**11
    for estimate in 'values', 'insn_cnt', 'cyc_cnt': sample.pop(estimate, None)
    if name == 'cbr' or name == 'ptwrite' and not raw[0]: print(name, raw)
    elif name == 'psb': print(name, len(raw), sorted(sample.items()))
    else: print(name, raw, sorted(sample.items()), sample['ip'] and perf_sample_insn(perf_script_context))
def auxtrace_error(*error): print(error[:6], error[6] > 10**11, error[7:])";
    const TABLES: &str = "perf_db_export_mode = perf_db_export_calls = True
def call_path_table(*row): print('path', row)
def call_return_table(*row): print('call', row[:4], row[6:12], len(row))
def sample_table(*row): print('sample', row[:9], row[10:22], row[24:])
def synth_data(id, kind, raw): print('synth', id, kind, len(raw) if kind == 6 else raw)";
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(on_one_cpu(atom()))) else { return };
    scratch.write("events.py", EVENTS);
    let without_vdso =
        |text: String| text.lines().filter(|line| !line.contains("[vdso]")).collect::<Vec<_>>().join("\n");
    let text = scratch.same_after(&perf, "script -s events.py", without_vdso);
    assert!(text.starts_with("0\n") && text.contains("flags_disp") && text.contains("Overflow packet"));
    assert!(scratch.same(&perf, "script --itrace=w -s events.py").starts_with("1\n"));
    let Some(scratch) = recorded(Plan { is_plain: true, ..on_one_cpu(usual()) }) else { return };
    scratch.write("tables.py", TABLES);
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
