//! The tables, their columns and their keys.

use super::events;
use crate::Table;
use crate::memory::COLUMNS as WORDS;
use Type::{Bigint, Boolean, Integer, Reference, Text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy)]
pub enum Type {
    Bigint,
    Integer,
    Boolean,
    /// With the length that perf declares. Neither database is made to enforce it.
    Text(u16),
    /// An id in a table, and the name of the foreign key.
    Reference(&'static str, &'static str),
}

/// A table of the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Exported(Table),
    /// Of the event with this config: see [`events`].
    Events(usize),
    PathCosts,
    FunctionCosts,
    FunctionCalls,
    MemoryAccesses,
    DataSources,
    Measures,
    About,
}

pub type Columns = &'static [(&'static str, Type)];

const ID: (&str, Type) = ("id", Bigint);
const MACHINE: (&str, Type) = ("machine_id", Reference("machines", "machinefk"));
const THREAD: (&str, Type) = ("thread_id", Reference("threads", "threadfk"));
const COMM: (&str, Type) = ("comm_id", Reference("comms", "commfk"));
const DSO: (&str, Type) = ("dso_id", Reference("dsos", "dsofk"));
const SYMBOL: (&str, Type) = ("symbol_id", Reference("symbols", "symbolfk"));

const SAMPLES: Columns = &[
    ID,
    ("evsel_id", Reference("selected_events", "evselfk")),
    MACHINE,
    THREAD,
    COMM,
    DSO,
    SYMBOL,
    ("sym_offset", Bigint),
    ("ip", Bigint),
    ("time", Bigint),
    ("cpu", Integer),
    ("to_dso_id", Reference("dsos", "todsofk")),
    ("to_symbol_id", Reference("symbols", "tosymbolfk")),
    ("to_sym_offset", Bigint),
    ("to_ip", Bigint),
    ("period", Bigint),
    ("weight", Bigint),
    ("transaction", Bigint),
    ("data_src", Bigint),
    ("branch_type", Integer),
    ("in_tx", Boolean),
    ("call_path_id", Bigint),
    ("insn_count", Bigint),
    ("cyc_count", Bigint),
    ("flags", Integer),
];

const CALLS: Columns = &[
    ID,
    THREAD,
    COMM,
    ("call_path_id", Reference("call_paths", "call_pathfk")),
    ("call_time", Bigint),
    ("return_time", Bigint),
    ("branch_count", Bigint),
    ("call_id", Reference("samples", "callfk")),
    ("return_id", Reference("samples", "returnfk")),
    ("parent_call_path_id", Reference("call_paths", "parent_call_pathfk")),
    ("flags", Integer),
    ("parent_id", Bigint),
    ("insn_count", Bigint),
    ("cyc_count", Bigint),
];

const SWITCHES: Columns = &[
    ID,
    MACHINE,
    ("time", Bigint),
    ("cpu", Integer),
    ("thread_out_id", Reference("threads", "toutfk")),
    ("comm_out_id", Reference("comms", "coutfk")),
    ("thread_in_id", Reference("threads", "tinfk")),
    ("comm_in_id", Reference("comms", "cinfk")),
    ("flags", Integer),
];

const LINES: Columns = &[
    SYMBOL,
    ("sym_offset", Bigint),
    ("file", Text(4096)),
    ("line", Integer),
    ("inlined_file", Text(4096)),
    ("inlined_line", Integer),
];

const FIELDS: Columns = &[
    ("sample_id", Reference("samples", "samplefk")),
    ("name", Text(80)),
    ("number", Bigint),
    ("text", Text(4096)),
];

const DATA_SOURCES: Columns = &[
    ID,
    (WORDS[0], Text(80)),
    (WORDS[1], Text(80)),
    (WORDS[2], Text(80)),
    (WORDS[3], Text(80)),
    (WORDS[4], Text(80)),
    ("is_remote", Boolean),
    ("is_locked", Boolean),
];

impl Relation {
    const OTHERS: [Relation; 7] = [
        Relation::PathCosts,
        Relation::FunctionCosts,
        Relation::FunctionCalls,
        Relation::MemoryAccesses,
        Relation::DataSources,
        Relation::Measures,
        Relation::About,
    ];
    /// The last kind of row is dealt to the tables of events.
    const EXPORTED: usize = Table::TraceEvent as usize;

    pub fn all() -> impl Iterator<Item = Relation> {
        let exported = Table::ALL[..Relation::EXPORTED].iter().map(|&table| Relation::Exported(table));
        exported.chain((0..events::TABLES.len()).map(Relation::Events)).chain(Relation::OTHERS)
    }

    /// Its place in [`Relation::all`].
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Relation::Exported(table) => table as usize,
            Relation::Events(kind) => Relation::EXPORTED + kind,
            _ => Relation::all().take_while(|&other| other != self).count(),
        }
    }

    pub fn name(self) -> &'static str {
        self.definition().0
    }

    #[inline]
    pub fn columns(self) -> Columns {
        self.definition().1
    }

    #[inline]
    fn definition(self) -> (&'static str, Columns) {
        const EVENT: (&str, Type) = ("evsel_id", Bigint);
        const COUNT: (&str, Type) = ("samples", Bigint);
        const PERIOD: (&str, Type) = ("period", Bigint);
        match self {
            Relation::Exported(Table::Event) => ("selected_events", &[ID, ("name", Text(80))]),
            Relation::Exported(Table::Machine) => {
                ("machines", &[ID, ("pid", Integer), ("root_dir", Text(4096))])
            }
            Relation::Exported(Table::Thread) => (
                "threads",
                &[
                    ID,
                    MACHINE,
                    ("process_id", Reference("threads", "processfk")),
                    ("pid", Integer),
                    ("tid", Integer),
                ],
            ),
            Relation::Exported(Table::Comm) => (
                "comms",
                &[
                    ID,
                    ("comm", Text(16)),
                    ("c_thread_id", THREAD.1),
                    ("c_time", Bigint),
                    ("exec_flag", Boolean),
                ],
            ),
            Relation::Exported(Table::CommThread) => ("comm_threads", &[ID, COMM, THREAD]),
            Relation::Exported(Table::Dso) => (
                "dsos",
                &[ID, MACHINE, ("short_name", Text(256)), ("long_name", Text(4096)), ("build_id", Text(64))],
            ),
            Relation::Exported(Table::Symbol) => (
                "symbols",
                &[
                    ID,
                    DSO,
                    ("sym_start", Bigint),
                    ("sym_end", Bigint),
                    ("binding", Integer),
                    ("name", Text(2048)),
                ],
            ),
            Relation::Exported(Table::BranchType) => ("branch_types", &[("id", Integer), ("name", Text(80))]),
            Relation::Exported(Table::Sample) => ("samples", SAMPLES),
            Relation::Exported(Table::CallPath) => (
                "call_paths",
                &[ID, ("parent_id", Reference("call_paths", "parentfk")), SYMBOL, ("ip", Bigint)],
            ),
            Relation::Exported(Table::ContextSwitch) => ("context_switches", SWITCHES),
            Relation::Exported(Table::Call) => ("calls", CALLS),
            Relation::Exported(Table::SourceLine) => ("source_lines", LINES),
            Relation::Exported(Table::Field) => ("tracepoint_fields", FIELDS),
            Relation::Exported(Table::TraceEvent) => unreachable!("its rows go to the tables of events"),
            Relation::Events(kind) => (events::TABLES[kind], events::columns(kind)),
            Relation::PathCosts => ("call_path_costs", &[EVENT, ("call_path_id", Bigint), COUNT, PERIOD]),
            Relation::FunctionCosts => (
                "function_costs",
                &[
                    EVENT,
                    ("symbol_id", Bigint),
                    ("self_samples", Bigint),
                    ("self_period", Bigint),
                    ("total_samples", Bigint),
                    ("total_period", Bigint),
                ],
            ),
            Relation::FunctionCalls => {
                ("function_calls", &[EVENT, ("caller_id", Bigint), ("callee_id", Bigint), COUNT, PERIOD])
            }
            Relation::MemoryAccesses => ("memory_accesses", &[ID, ("phys_addr", Bigint)]),
            Relation::DataSources => ("data_sources", DATA_SOURCES),
            Relation::Measures => ("measures", &[EVENT, ("name", Text(80)), ("unit", Text(80))]),
            Relation::About => ("ferf_export", &[("key", Text(80)), ("value", Text(4096))]),
        }
    }
}

fn column(name: &str, kind: Type, dialect: Dialect) -> String {
    let declared = match (kind, dialect) {
        (_, Dialect::Sqlite) if name == "id" => "integer NOT NULL PRIMARY KEY".to_owned(),
        (Bigint | Reference(..), _) => "bigint".to_owned(),
        (Integer, _) => "integer".to_owned(),
        (Boolean, _) => "boolean".to_owned(),
        (Text(length), Dialect::Sqlite) => format!("varchar({length})"),
        (Text(_), Dialect::Postgres) => "varchar".to_owned(),
    };
    match (name, dialect) {
        // SQLite reserves the word.
        ("transaction", Dialect::Sqlite) => format!("transaction_ {declared}"),
        ("id", Dialect::Postgres) => format!("id {declared} NOT NULL"),
        _ => format!("{name} {declared}"),
    }
}

/// Creates every table.
pub fn tables(dialect: Dialect) -> String {
    let create = |relation: Relation| {
        let declare = |&(name, kind)| match (relation, kind, dialect) {
            (Relation::Events(_), Boolean, Dialect::Sqlite) => column(name, Integer, dialect),
            _ => column(name, kind, dialect),
        };
        let columns: Vec<String> = relation.columns().iter().map(declare).collect();
        format!("CREATE TABLE {} ({});\n", relation.name(), columns.join(", "))
    };
    Relation::all().map(create).collect()
}

/// What is added once the rows are in: an index is built faster than it is kept up.
pub fn keys(dialect: Dialect) -> String {
    let mut sql = String::from(
        "CREATE INDEX pcpid_idx ON calls (parent_call_path_id);
         CREATE INDEX pid_idx ON calls (parent_id);
         CREATE UNIQUE INDEX source_lines_idx ON source_lines (symbol_id, sym_offset);
         ALTER TABLE comms ADD COLUMN has_calls boolean;
         UPDATE comms SET has_calls = TRUE WHERE EXISTS (SELECT 1 FROM calls WHERE comm_id = comms.id);",
    );
    if dialect == Dialect::Sqlite {
        return sql;
    }
    for relation in Relation::all().filter(|relation| relation.columns()[0].0 == "id") {
        sql += &format!("ALTER TABLE {} ADD PRIMARY KEY (id);", relation.name());
    }
    // A row is made before any that refers to it, so having the server check each once more would only take
    // time. It still enforces the keys on later changes.
    for relation in Relation::all() {
        for (column, kind) in relation.columns() {
            if let Reference(table, key) = kind {
                let name = relation.name();
                sql += &format!(
                    "ALTER TABLE {name} ADD CONSTRAINT {key} FOREIGN KEY ({column}) REFERENCES {table} NOT VALID;"
                );
            }
        }
    }
    sql
}
