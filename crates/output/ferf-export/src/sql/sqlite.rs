//! SQLite: a hidden file beside the target, which takes the target's name once it is whole.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::NamedTempFile;

use super::Store;
use super::schema::{Dialect, Relation, Type};
use crate::target::{as_text, sync_folder};
use crate::{Access, SCHEMA_VERSION, Value};

const EXISTS: &str = "it exists; choose another name, or pass --force to replace it";

/// Starting a statement costs more than storing a row.
const ROWS_PER_STATEMENT: usize = 64;
const ROWS_PER_FLUSH: usize = 64 * ROWS_PER_STATEMENT;

pub struct Sqlite {
    connection: Connection,
    file: NamedTempFile,
    path: PathBuf,
    replaces: bool,
    /// By relation: the rows that wait, for tables of numbers alone.
    waiting: Vec<Vec<i64>>,
}

/// Only a database may be replaced: a slip of the hand must not cost a recording.
fn check_replaceable(path: &Path, replace: bool) -> Result<(), String> {
    const MAGIC: &[u8] = b"SQLite format 3\0";
    let metadata = match path.symlink_metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error.to_string()),
    };
    if !metadata.is_file() {
        return Err("it exists and is not a regular file; choose another name".into());
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
    read.map_err(|error| error.to_string())?;
    match (start.is_empty() || start == MAGIC, replace) {
        (false, _) => Err("it exists and is not a SQLite database; choose another name, or delete it".into()),
        (true, false) => Err(EXISTS.into()),
        (true, true) => Ok(()),
    }
}

fn cause(error: rusqlite::Error) -> String {
    format!("{error}; check that its disk has room")
}

impl Sqlite {
    pub fn create(path: &Path, access: Access, replace: bool) -> Result<Sqlite, String> {
        // It is absolute, as it must be: SQLite would take a relative path that starts with `file:` for a URI.
        let path = ferf_data::target::resolved(path).map_err(|error| error.to_string())?;
        check_replaceable(&path, replace)?;
        ferf_data::target::spare_parts_of_recordings(&path).map_err(|error| error.to_string())?;
        let file = tempfile::Builder::new()
            .prefix(".ferf-export-")
            .suffix(".partial")
            .permissions(access.for_file(&path))
            .tempfile_in(path.parent().unwrap_or(&path))
            .map_err(|error| format!("cannot create a file in its folder: {}", error.kind()))?;
        let connection = Connection::open(file.path()).map_err(cause)?;
        // An unfinished file is thrown away, so it needs no journal.
        let setup = format!(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             BEGIN; PRAGMA user_version = {SCHEMA_VERSION};"
        );
        connection.execute_batch(&setup).map_err(cause)?;
        Ok(Sqlite {
            connection,
            file,
            path,
            replaces: replace,
            waiting: Relation::all().map(|_| Vec::new()).collect(),
        })
    }

    fn insert_with_text(&self, relation: Relation, values: &[Value]) -> rusqlite::Result<()> {
        let marks = vec!["?"; values.len()].join(",");
        let mut statement =
            self.connection.prepare_cached(&format!("INSERT INTO {} VALUES ({marks})", relation.name()))?;
        for (value, place) in values.iter().zip(1..) {
            match value {
                Value::Integer(number) => statement.raw_bind_parameter(place, number)?,
                Value::Text(name) => statement.raw_bind_parameter(place, as_text(name))?,
                Value::Null => statement.raw_bind_parameter(place, rusqlite::types::Null)?,
            }
        }
        statement.raw_execute().map(drop)
    }

    fn flush(&mut self, relation: Relation) -> rusqlite::Result<()> {
        let (waiting, width) = (&mut self.waiting[relation.index()], relation.columns().len());
        let (whole, rest) = waiting.split_at(waiting.len() - waiting.len() % (ROWS_PER_STATEMENT * width));
        for (numbers, rows) in [(whole, ROWS_PER_STATEMENT), (rest, 1)] {
            if !numbers.is_empty() {
                insert_numbers(&self.connection, relation, numbers, rows)?;
            }
        }
        waiting.clear();
        Ok(())
    }
}

/// Stores `rows` rows with each statement. Most columns of `samples` never change, so each column that holds
/// one value throughout is one parameter, bound once.
fn insert_numbers(
    connection: &Connection,
    relation: Relation,
    numbers: &[i64],
    rows: usize,
) -> rusqlite::Result<()> {
    let width = relation.columns().len();
    let (fixed, varying): (Vec<usize>, Vec<usize>) =
        (0..width).partition(|&column| numbers.chunks_exact(width).all(|row| row[column] == numbers[column]));
    let place = |row: usize, column: usize| match varying.binary_search(&column) {
        Ok(rank) => fixed.len() + row * varying.len() + rank + 1,
        Err(varying_before) => column - varying_before + 1,
    };
    let tuple = |row| Vec::from_iter((0..width).map(|column| format!("?{}", place(row, column)))).join(",");
    let tuples = Vec::from_iter((0..rows).map(tuple)).join("),(");
    // `OR FAIL` spares SQLite from preparing to undo half a statement.
    let mut statement =
        connection.prepare_cached(&format!("INSERT OR FAIL INTO {} VALUES ({tuples})", relation.name()))?;
    for (&column, place) in fixed.iter().zip(1..) {
        statement.raw_bind_parameter(place, numbers[column])?;
    }
    for group in numbers.chunks_exact(rows * width) {
        let mut place = fixed.len();
        for row in group.chunks_exact(width) {
            for &column in &varying {
                place += 1;
                statement.raw_bind_parameter(place, row[column])?;
            }
        }
        statement.raw_execute()?;
    }
    Ok(())
}

impl Store for Sqlite {
    const DIALECT: Dialect = Dialect::Sqlite;

    fn execute(&mut self, sql: &str) -> Result<(), String> {
        Relation::all().try_for_each(|relation| self.flush(relation)).map_err(cause)?;
        self.connection.execute_batch(sql).map_err(cause)
    }

    #[inline]
    fn insert(&mut self, relation: Relation, values: &[Value]) -> Result<(), String> {
        let columns = relation.columns();
        let values = &values[..columns.len()];
        if columns.iter().any(|column| matches!(column.1, Type::Text(_))) {
            return self.insert_with_text(relation, values).map_err(cause);
        }
        let waiting = &mut self.waiting[relation.index()];
        waiting
            .extend(values.iter().map(|value| if let Value::Integer(number) = value { *number } else { 0 }));
        if waiting.len() >= ROWS_PER_FLUSH * columns.len() {
            self.flush(relation).map_err(cause)?;
            start_writeback(self.file.as_file());
        }
        Ok(())
    }

    fn commit(mut self) -> Result<(), String> {
        self.execute("COMMIT")?;
        let Sqlite { connection, file, path, replaces, .. } = self;
        connection.close().map_err(|(_, error)| cause(error))?;
        file.as_file().sync_all().map_err(|error| error.to_string())?;
        check_replaceable(&path, replaces)?;
        let renamed = if replaces { file.persist(&path) } else { file.persist_noclobber(&path) };
        renamed.map_err(|failure| match failure.error.kind() {
            ErrorKind::AlreadyExists => EXISTS.to_owned(),
            _ => failure.error.to_string(),
        })?;
        // SQLite would play an earlier database's journal into this one.
        for suffix in ["-journal", "-wal", "-shm"] {
            let mut companion = path.clone().into_os_string();
            companion.push(suffix);
            let _ = std::fs::remove_file(companion);
        }
        sync_folder(path.parent().unwrap_or(&path));
        Ok(())
    }

    fn unfinished_file(&self) -> Option<PathBuf> {
        Some(self.file.path().to_owned())
    }
}

/// Lets the disk work while we do, so that the final sync has little left to wait for.
fn start_writeback(file: &File) {
    // SAFETY: the call takes no pointer, and the descriptor is open. If it fails, the final sync does it all.
    unsafe {
        libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
    };
}
