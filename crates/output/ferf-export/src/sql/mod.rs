//! What SQLite and PostgreSQL share: perf's schema, and the tables and views that we add to it.

mod costs;
mod events;
mod postgres;
mod schema;
mod sqlite;
mod views;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ferf_data::DataSource;

use crate::row::{self, Name};
use crate::{Access, Error, Origin, Outlet, Row, Target, Value, memory};
use costs::Costs;
use schema::{Dialect, Relation};

/// Starts an export into a new SQLite file. With `replace`, it takes the place of a database at `path`.
pub fn sqlite(path: &Path, access: Access, replace: bool) -> Result<Box<dyn Target>, Error> {
    Database::start(path.display(), sqlite::Sqlite::create(path, access, replace))
}

/// Starts an export into the PostgreSQL database at `url`, which is created if there is none.
/// With `replace`, it takes the place of an export that is there. `warn` hears of ignored files.
pub fn postgres(url: &str, replace: bool, warn: fn(&str)) -> Result<Box<dyn Target>, Error> {
    // The URL may hold a password, so messages never repeat it.
    let settings = postgres::Settings::new(url, &|name| std::env::var(name).ok(), warn);
    let settings = settings.map_err(|cause| Error::new("PostgreSQL", cause))?;
    Database::start(settings.to_string(), postgres::Postgres::open(settings, replace))
}

/// A database within a transaction. An error is a cause, to follow the database's name.
trait Store: Send + 'static {
    const DIALECT: Dialect;

    /// Runs statements, after all rows so far have been stored.
    fn execute(&mut self, sql: &str) -> Result<(), String>;
    /// `values` may go on beyond the relation's columns.
    fn insert(&mut self, relation: Relation, values: &[Value]) -> Result<(), String>;
    fn commit(self) -> Result<(), String>;
    fn unfinished_file(&self) -> Option<PathBuf>;
}

struct Database<S> {
    name: String,
    store: S,
    costs: Costs,
    has_switches: bool,
    has_fields: bool,
    has_waits: bool,
    data_sources: foldhash::HashSet<u64>,
    /// By the config of a trace's event.
    has_events: [bool; 6],
}

impl<S: Store> Database<S> {
    fn start(name: impl Display, store: Result<S, String>) -> Result<Box<dyn Target>, Error> {
        let store = store.and_then(Self::prepare).map_err(|cause| Error::new(&name, cause))?;
        Ok(Box::new(Database {
            name: name.to_string(),
            store,
            costs: Costs::new(),
            has_switches: false,
            has_fields: false,
            has_waits: false,
            data_sources: Default::default(),
            has_events: [false; 6],
        }))
    }

    /// Row 0 of most tables stands for "unknown", so that every id can be joined.
    fn prepare(mut store: S) -> Result<S, String> {
        store.execute(&schema::tables(S::DIALECT))?;
        let name = || Name::from(&b"unknown"[..]);
        for row in [
            Row::Event(row::Event { name: name(), ..Default::default() }),
            Row::Machine(row::Machine { root_dir: name(), ..Default::default() }),
            Row::Thread(row::Thread { pid: -1, tid: -1, ..Default::default() }),
            Row::Comm(row::Comm { name: name(), ..Default::default() }),
            Row::Dso(row::Dso { short_name: name(), long_name: name(), ..Default::default() }),
            Row::Symbol(row::Symbol { name: name(), ..Default::default() }),
            Row::Sample(Default::default()),
            Row::CallPath(Default::default()),
            Row::Call(Default::default()),
        ] {
            row.with_values(|values| store.insert(Relation::Exported(row.table()), values))?;
        }
        Ok(store)
    }

    fn add_access(&mut self, sample: &row::Sample) -> Result<(), String> {
        let (source, number) = (sample.data_source, |number: u64| Value::Integer(number as i64));
        if self.data_sources.insert(source) {
            let words = memory::words(DataSource(source)).map(|word| Value::Text(word.as_bytes()));
            let flags = memory::flags(DataSource(source)).map(|flag| number(flag.into()));
            self.store.insert(Relation::DataSources, &[&[number(source)][..], &words, &flags].concat())?;
        }
        self.store.insert(Relation::MemoryAccesses, &[sample.id, sample.physical_address].map(number))
    }

    fn complete(self, origin: &Origin) -> Result<(), String> {
        let Database { mut store, costs, has_switches, has_fields, has_waits, has_events, .. } = self;
        costs.rows(|relation, values| store.insert(relation, values))?;
        for (key, value) in origin.facts().into_iter().chain(origin.choices()) {
            store.insert(Relation::About, &[Value::Text(key.as_bytes()), Value::Text(value.as_bytes())])?;
        }
        store.execute(&schema::keys(S::DIALECT))?;
        // As in perf's databases, where viewers go by whether the table exists.
        if !has_switches {
            store.execute("DROP TABLE context_switches")?;
        }
        store.execute(match has_fields {
            true => "CREATE INDEX tracepoint_fields_idx ON tracepoint_fields (sample_id)",
            false => "DROP TABLE tracepoint_fields",
        })?;
        store.execute(&views::create(S::DIALECT, has_switches))?;
        if has_waits {
            store.execute(&views::waits())?;
        }
        store.execute(&events::finish(has_events, S::DIALECT))?;
        store.commit()
    }
}

impl<S: Store> Outlet for Database<S> {
    type Error = Error;

    fn put(&mut self, row: &Row) -> Result<(), Error> {
        if let Row::TraceEvent(event) = row {
            let Some((kind, values)) = events::row(event) else { return Ok(()) };
            self.has_events[kind] = true;
            return self
                .store
                .insert(Relation::Events(kind), &values)
                .map_err(|cause| Error::new(&self.name, cause));
        }
        self.costs.note(row);
        self.has_switches |= matches!(row, Row::ContextSwitch(_));
        if let Row::Event(event) = row {
            self.has_waits |= *event.name == *ferf_waits::WALL_TIME.as_bytes();
            let values = [
                Value::Integer(event.id as i64),
                Value::Text(&event.measure),
                Value::Text(event.unit.as_bytes()),
            ];
            self.store.insert(Relation::Measures, &values).map_err(|cause| Error::new(&self.name, cause))?;
        }
        self.has_fields |= matches!(row, Row::Field(_));
        row.with_values(|values| self.store.insert(Relation::Exported(row.table()), values))
            .and_then(|()| match row {
                Row::Sample(sample) if DataSource(sample.data_source).is_access() => self.add_access(sample),
                _ => Ok(()),
            })
            .map_err(|cause| Error::new(&self.name, cause))
    }
}

impl<S: Store> Target for Database<S> {
    fn finish(self: Box<Self>, origin: &Origin) -> Result<(), Error> {
        let name = self.name.clone();
        self.complete(origin).map_err(|cause| Error::new(name, cause))
    }

    fn unfinished_files(&self) -> Vec<PathBuf> {
        self.store.unfinished_file().into_iter().collect()
    }
}
