//! Reads what an export wrote, as rows of text with `|` between the columns.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use ferf_testkit::scratch::Scratch;
use ferf_testkit::stdout_of;
use rusqlite::types::Value;

pub trait Database {
    /// What to pass to `ferf export`.
    fn target(&self) -> String;
    fn rows(&self, query: &str) -> Vec<String>;
    /// Its tables and views, sorted.
    fn relations(&self) -> Vec<String>;
    /// The name and declared type of each column.
    fn columns(&self, relation: &str) -> Vec<String>;
}

pub struct Sqlite(pub PathBuf);

impl Sqlite {
    /// Exports with these options to a new `out.db`.
    #[track_caller]
    pub fn export(scratch: &Scratch, options: &str) -> Sqlite {
        scratch.ferf(&format!("export --force {options} out.db")).ok();
        Sqlite(scratch.path("out.db"))
    }
}

impl Database for Sqlite {
    fn target(&self) -> String {
        self.0.display().to_string()
    }

    fn rows(&self, query: &str) -> Vec<String> {
        let connection = rusqlite::Connection::open(&self.0).unwrap();
        let mut statement = connection.prepare(query).unwrap();
        let width = statement.column_count();
        let text = |value| match value {
            Value::Null => String::new(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            Value::Blob(_) => panic!("{query} yields a blob"),
        };
        let rows = statement
            .query_map([], |row| Ok(Vec::from_iter((0..width).map(|n| text(row.get_unwrap(n)))).join("|")));
        rows.unwrap().map(Result::unwrap).collect()
    }

    fn relations(&self) -> Vec<String> {
        self.rows("SELECT name FROM sqlite_schema WHERE type <> 'index' ORDER BY 1")
    }

    fn columns(&self, relation: &str) -> Vec<String> {
        let details = if relation.ends_with("_view") { "" } else { r#", type, "notnull", pk"# };
        self.rows(&format!("SELECT name{details} FROM pragma_table_info('{relation}')"))
    }
}

/// A name that no database has yet. The database is dropped with it.
pub struct Postgres {
    pub server: String,
    pub name: String,
}

impl Postgres {
    pub fn new() -> Option<Postgres> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        ferf_testkit::tool("psql")?;
        let name = format!("ferf_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Some(Postgres { server: ferf_testkit::postgres()?, name })
    }

    fn psql(&self, database: &str, query: &str) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq0", "-c", query, &format!("{}/{database}", self.server)]).arg("-F|");
        psql.env("PGCLIENTENCODING", "UTF8");
        psql
    }

    fn rows_in(&self, database: &str, query: &str) -> Vec<String> {
        let text = String::from_utf8(stdout_of(&mut self.psql(database, query))).unwrap();
        text.split_terminator('\0').map(str::to_owned).collect()
    }

    /// Runs a statement outside the database.
    pub fn administer(&self, query: &str) -> Vec<String> {
        self.rows_in("postgres", query)
    }

    pub fn exists(&self) -> bool {
        self.administer("SELECT datname FROM pg_database").contains(&self.name)
    }

    /// The server's URL as variables: user, password, host and port.
    pub fn variables(&self) -> [(&'static str, &str); 4] {
        let parts: Vec<&str> = self.server.split_once("//").unwrap().1.split([':', '@']).collect();
        [("PGUSER", parts[0]), ("PGPASSWORD", parts[1]), ("PGHOST", parts[2]), ("PGPORT", parts[3])]
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .psql("postgres", &format!("DROP DATABASE IF EXISTS \"{}\"", self.name.replace('"', "\"\"")))
            .output();
    }
}

impl Database for Postgres {
    fn target(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    fn rows(&self, query: &str) -> Vec<String> {
        self.rows_in(&self.name, query)
    }

    fn relations(&self) -> Vec<String> {
        self.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1")
    }

    fn columns(&self, relation: &str) -> Vec<String> {
        self.rows(&format!(
            "SELECT column_name, data_type, is_nullable FROM information_schema.columns
             WHERE table_name = '{relation}' AND table_schema = 'public' ORDER BY ordinal_position"
        ))
    }
}
