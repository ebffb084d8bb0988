//! PostgreSQL: one transaction, whose rows go by binary `COPY` while the recording is being read.

mod authenticate;
mod connection;
mod constants;
mod passfile;
mod settings;
mod signatures;
mod tls;
mod trust;

use std::path::PathBuf;

use super::schema::{Dialect, Relation, Type};
use super::{Store, events, views};
use crate::target::as_text;
use crate::{Table, Value};
use connection::{Connection, NO_SUCH_DATABASE};
use constants::{Change, Constants};
pub use settings::Settings;

const SAMPLES: Relation = Relation::Exported(Table::Sample);
const HAS_DEPENDENTS: &str = "2BP01";

/// Samples leave in pieces that fit a socket's buffer, so that the server works on one while we make the next.
const SAMPLE_BYTES: usize = 64 << 10;
/// A connection copies into one table at a time, and changing tables waits for the server.
const OTHER_BYTES: usize = 4 << 20;

pub struct Postgres {
    /// Dropped first, since a database in use cannot be removed.
    connection: Connection,
    created: Option<NewDatabase>,
    /// By relation: rows in `COPY`'s binary form.
    waiting: Vec<Vec<u8>>,
    copying: Option<Relation>,
    constants: Constants,
}

/// A database that we created. It goes again unless the export is committed.
struct NewDatabase(Option<Settings>);

/// Runs `verb DATABASE name` from the server's maintenance database.
fn administer(settings: &Settings, verb: &str) -> Result<(), connection::Fault> {
    let name = settings.database.replace('"', "\"\"");
    Connection::open(settings, "postgres")?.query(&format!("{verb} DATABASE \"{name}\"")).map(drop)
}

impl Drop for NewDatabase {
    fn drop(&mut self) {
        // If this fails too, an empty database is left, which the next export uses.
        let _ = self.0.as_ref().map(|settings| administer(settings, "DROP"));
    }
}

impl Postgres {
    pub fn open(settings: Settings, replace: bool) -> Result<Postgres, String> {
        let mut created = None;
        let connection = match Connection::open(&settings, &settings.database) {
            Err(fault) if fault.code == NO_SUCH_DATABASE => {
                administer(&settings, "CREATE").map_err(|fault| {
                    format!("there is no such database, and creating it failed: {}", fault.message)
                })?;
                created = Some(NewDatabase(Some(settings.clone())));
                Connection::open(&settings, &settings.database)?
            }
            opened => opened?,
        };
        let waiting = Relation::all().map(|_| Vec::new()).collect();
        let mut store =
            Postgres { connection, created, waiting, copying: None, constants: Constants::default() };
        store.connection.query("BEGIN")?;
        store.make_room(replace)?;
        Ok(store)
    }

    /// Drops an earlier export, and nothing else. Other sessions keep seeing it unless we commit.
    fn make_room(&mut self, replace: bool) -> Result<(), String> {
        let present = self.connection.query(
            "SELECT relname FROM pg_class JOIN pg_namespace space ON space.oid = relnamespace
             WHERE nspname = current_schema()",
        )?;
        let among_present =
            |names: Vec<String>| Vec::from_iter(names.into_iter().filter(|name| present.contains(name)));
        let mut tables = among_present(Relation::all().map(|relation| relation.name().to_owned()).collect());
        let Some(first) = tables.first() else { return Ok(()) };
        if !["selected_events", "branch_types"].iter().all(|mark| tables.iter().any(|table| table == mark)) {
            return Err(format!(
                "it has a table `{first}` that is not part of an export; choose another database"
            ));
        }
        if !replace {
            return Err("it holds an export; choose another database, or pass --force to replace it".into());
        }
        let [waits, waits_view] = views::WAITS;
        tables.extend(present.iter().any(|name| name == waits_view).then(|| waits.to_owned()));
        let of_traces = events::VIEWS.into_iter().chain([events::POWER_VIEW, waits_view]).map(str::to_owned);
        let views = among_present(
            views::all(Dialect::Postgres).iter().map(|view| view.0.to_owned()).chain(of_traces).collect(),
        );
        for (kind, names) in
            [("VIEW", views), ("TABLE", tables)].iter().filter(|(_, names)| !names.is_empty())
        {
            self.connection.query(&format!("DROP {kind} {}", names.join(", "))).map_err(
                |fault| match &*fault.code {
                    HAS_DEPENDENTS => {
                        format!("{}; drop those first, or choose another database", fault.message)
                    }
                    _ => fault.message,
                },
            )?;
        }
        Ok(())
    }

    fn flush(&mut self, relation: Relation) -> Result<(), String> {
        const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
        if self.waiting[relation.index()].is_empty() {
            return Ok(());
        }
        if self.copying != Some(relation) {
            self.end_copy()?;
            let is_sent = |&(index, _): &(usize, _)| relation != SAMPLES || !self.constants.omits(index);
            let sent = relation.columns().iter().enumerate().filter(is_sent);
            let names = Vec::from_iter(sent.map(|(_, (name, _))| format!("\"{name}\""))).join(", ");
            // Frozen rows are not rewritten by the first query that reads them.
            self.connection.begin_copy(&format!(
                "COPY {} ({names}) FROM STDIN (FORMAT binary, FREEZE)",
                relation.name()
            ))?;
            self.connection.copy(SIGNATURE)?;
            self.copying = Some(relation);
        }
        let waiting = &mut self.waiting[relation.index()];
        self.connection.copy(waiting)?;
        waiting.clear();
        Ok(())
    }

    /// Settles which columns of the sample that is about to be sent are left out.
    #[inline]
    fn prepare_for(&mut self, sample: &[Value]) -> Result<(), String> {
        let change = self.constants.change_for(sample);
        if change != Change::None {
            self.flush(SAMPLES)?;
            self.end_copy()?;
        }
        self.constants.note(sample, &change);
        if change == Change::Declare
            && let Some(sql) = self.constants.declaration(SAMPLES.columns())
        {
            self.connection.query(&sql)?;
        }
        Ok(())
    }

    fn end_copy(&mut self) -> Result<(), String> {
        if self.copying.take().is_some() {
            self.connection.copy(&(-1i16).to_be_bytes())?;
            self.connection.end_copy()?;
        }
        Ok(())
    }
}

/// What a column of this kind keeps of a number.
#[inline]
fn as_stored(number: i64, kind: Type) -> i64 {
    match kind {
        Type::Integer => (number as i32).into(),
        Type::Boolean => (number != 0).into(),
        _ => number,
    }
}

impl Store for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn execute(&mut self, sql: &str) -> Result<(), String> {
        self.copying.into_iter().chain(Relation::all()).try_for_each(|relation| self.flush(relation))?;
        self.end_copy()?;
        Ok(self.connection.query(sql).map(drop)?)
    }

    #[inline]
    fn insert(&mut self, relation: Relation, values: &[Value]) -> Result<(), String> {
        #[inline]
        fn field(out: &mut Vec<u8>, bytes: &[u8]) {
            out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
            out.extend_from_slice(bytes);
        }
        if relation == SAMPLES {
            self.prepare_for(values)?;
        }
        let out = &mut self.waiting[relation.index()];
        let (start, mut count) = (out.len(), 0u16);
        out.extend(count.to_be_bytes());
        for (index, (&value, &(_, kind))) in values.iter().zip(relation.columns()).enumerate() {
            if relation == SAMPLES && self.constants.omits(index) {
                continue;
            }
            count += 1;
            match (value, kind) {
                (Value::Text(name), _) => field(out, as_text(name).as_bytes()),
                (Value::Null, _) => out.extend((-1i32).to_be_bytes()),
                (Value::Integer(number), Type::Integer) => field(out, &(number as i32).to_be_bytes()),
                (Value::Integer(number), Type::Boolean) => field(out, &[u8::from(number != 0)]),
                (Value::Integer(number), _) => field(out, &number.to_be_bytes()),
            }
        }
        out[start..start + 2].copy_from_slice(&count.to_be_bytes());
        let limit = if relation == SAMPLES { SAMPLE_BYTES } else { OTHER_BYTES };
        if out.len() >= limit { self.flush(relation) } else { Ok(()) }
    }

    fn commit(mut self) -> Result<(), String> {
        if let Some(sql) = self.constants.retraction(SAMPLES.columns()) {
            self.execute(&sql)?;
        }
        // If the answer to the commit is lost, the export may well be there.
        self.created.iter_mut().for_each(|created| created.0 = None);
        self.execute("COMMIT")
    }

    fn unfinished_file(&self) -> Option<PathBuf> {
        None
    }
}
