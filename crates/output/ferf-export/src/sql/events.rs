//! The tables and views of the events that Intel PT's decoder makes. A row has the id of its sample.

use super::schema::Type::{Bigint, Boolean, Integer};
use super::schema::{Columns, Dialect, Type};
use crate::Value;
use crate::row::TraceEvent;

/// Each table's name, at the index of its event's config.
pub const TABLES: [&str; 6] = ["ptwrite", "mwait", "pwre", "exstop", "pwrx", "cbr"];
pub const POWER_VIEW: &str = "power_events_view";
pub const VIEWS: [&str; 6] =
    ["ptwrite_view", "mwait_view", "pwre_view", "exstop_view", "pwrx_view", "cbr_view"];

pub fn columns(kind: usize) -> Columns {
    const ID: (&str, Type) = ("id", Type::Reference("samples", "idfk"));
    const EXACT: (&str, Type) = ("exact_ip", Boolean);
    [
        &[ID, ("payload", Bigint), EXACT][..],
        &[ID, ("hints", Integer), ("extensions", Integer)],
        &[ID, ("cstate", Integer), ("subcstate", Integer), ("hw", Boolean)],
        &[ID, EXACT],
        &[ID, ("deepest_cstate", Integer), ("last_cstate", Integer), ("wake_reason", Integer)],
        &[ID, ("cbr", Integer), ("mhz", Integer), ("percent", Integer)],
    ][kind]
}

/// The table of an event, if it has one, and its row there.
pub fn row(event: &TraceEvent) -> Option<(usize, [Value<'static>; 4])> {
    let (&head, rest) = event.raw.split_first_chunk()?;
    let (head, word) =
        (u64::from(u32::from_le_bytes(head)), rest.first_chunk().map_or(0, |&word| u64::from_le_bytes(word)));
    let [first, second, third] = match event.kind {
        0 => [word, head & 1, 0],
        1 => [word & 0xff, word >> 32 & 3, 0],
        2 => [word >> 12 & 15, word >> 8 & 15, word >> 7 & 1],
        3 => [head & 1, 0, 0],
        4 => [word & 15, word >> 4 & 15, word >> 8 & 15],
        5 => {
            let thousandths = (1000 * (head & 0xff)).checked_div(head >> 16 & 0xff).unwrap_or(0);
            [head & 0xff, (u64::from(word as u32) + 500) / 1000, (thousandths + 5) / 10]
        }
        _ => return None,
    };
    Some((
        event.kind as usize,
        [event.sample_id, first, second, third].map(|value| Value::Integer(value as i64)),
    ))
}

/// Drops the tables that perf drops when they are empty, and gives the others their views.
pub fn finish(has_rows: [bool; 6], dialect: Dialect) -> String {
    let hex = |column: &str| match dialect {
        Dialect::Sqlite => {
            format!("CASE WHEN {column} IS NOT NULL THEN printf('%x', {column}) END AS {column}_hex")
        }
        Dialect::Postgres => format!("to_hex({column}) AS {column}_hex"),
    };
    let truth =
        |column: &str| format!("CASE {column} WHEN TRUE THEN 'True' WHEN FALSE THEN 'False' END AS {column}");
    let shown = [
        format!("{}, {}", hex("payload"), truth("exact_ip")),
        format!("{}, {}", hex("hints"), hex("extensions")),
        format!("cstate, subcstate, {}", truth("hw")),
        truth("exact_ip"),
        "deepest_cstate, last_cstate, CASE wake_reason WHEN 1 THEN 'Interrupt' WHEN 2 THEN 'Timer Deadline'
            WHEN 4 THEN 'Monitored Address' WHEN 8 THEN 'HW' ELSE CAST(wake_reason AS text) END AS wake_reason"
            .to_owned(),
        "cbr, mhz, percent".to_owned(),
    ];
    let (has_sleeps, mut sql) = (has_rows[1..5].contains(&true), String::new());
    for (kind, (table, view)) in TABLES.iter().zip(VIEWS).enumerate() {
        sql += &match has_rows[kind] || (kind != 0 && has_sleeps) {
            true => format!(
                "CREATE VIEW {view} AS SELECT id, time, cpu, {} FROM {table} JOIN samples USING (id);",
                shown[kind]
            ),
            false => format!("DROP TABLE {table};"),
        };
    }
    if has_sleeps {
        let joins: String =
            TABLES[1..].iter().map(|table| format!(" LEFT JOIN {table} ON {table}.id = r.id")).collect();
        sql += &format!(
            "CREATE VIEW {POWER_VIEW} AS SELECT r.id, time, cpu, events.name AS event, {}, {}
             FROM samples r JOIN selected_events events ON events.id = r.evsel_id{joins}
             WHERE events.name IN ('{}');",
            shown[5],
            shown[1..5].join(", "),
            TABLES[1..].join("', '"),
        );
    }
    sql
}
