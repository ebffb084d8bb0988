//! The decoded memory columns of exports.

use std::collections::BTreeMap;

use ferf_testkit::spe::Workload;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;

use super::with_program;

/// The count of loads and the sum of their physical addresses, by level, snoop and remoteness.
type Totals = BTreeMap<(String, String, bool), (i64, i64)>;

fn add(totals: &mut Totals, level: &str, snoop: &str, is_remote: bool, address: i64) {
    let total = totals.entry((level.into(), snoop.into(), is_remote)).or_default();
    *total = (total.0 + 1, total.1 + address);
}

#[test]
fn each_load_has_the_level_that_served_it() {
    let Some((scratch, program)) = with_program() else { return };
    let (recording, truth) = Workload::default().generate(&program);
    scratch.write("perf.data", recording.file());
    let mut expected = Totals::new();
    for operation in truth.iter().map(|truth| truth.operation) {
        let (level, snoop) = match operation.source {
            None => continue,
            Some(0) => ("L1", "none"),
            Some(8) => ("L2", "none"),
            Some(9) => ("L2", "peer"),
            Some(11) => ("L3", "hit"),
            Some(12) => ("L3", "peer"),
            Some(13) => ("unknown", "peer"),
            Some(_) => ("RAM", "none"),
        };
        add(
            &mut expected,
            level,
            snoop,
            operation.source == Some(13),
            operation.physical_address.unwrap() as i64,
        );
    }
    assert_eq!(expected.len(), 7);

    scratch.ferf("export out.db").ok();
    let (database, mut stored) = (rusqlite::Connection::open(scratch.path("out.db")).unwrap(), Totals::new());
    let query = "SELECT level, snoop, is_remote, phys_addr FROM memory_view WHERE event = 'memory' AND operation = 'load'";
    let mut statement = database.prepare(query).unwrap();
    for row in statement.query_map([], |row| <(String, String, bool, i64)>::try_from(row)).unwrap() {
        let (level, snoop, is_remote, address) = row.unwrap();
        add(&mut stored, &level, &snoop, is_remote, address);
    }
    assert_eq!(stored, expected);

    scratch.ferf("export --itrace=M --format parquet fleet").ok();
    let folder = std::fs::read_dir(scratch.path("fleet")).unwrap().next().unwrap().unwrap().path();
    let file = std::fs::File::open(folder.join("memory_accesses.parquet")).unwrap();
    let mut stored = Totals::new();
    for row in SerializedFileReader::new(file).unwrap().get_row_iter(None).unwrap().map(Result::unwrap) {
        let text = |column| row.get_string(column).unwrap().as_str();
        if text(4) == "load" {
            add(
                &mut stored,
                text(5),
                text(7),
                row.get_long(9).unwrap() == 1,
                row.get_ulong(3).unwrap() as i64,
            );
        }
    }
    assert_eq!(stored, expected);
}
