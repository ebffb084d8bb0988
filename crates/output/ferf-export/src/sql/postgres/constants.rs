//! The columns of `samples` that have one value throughout, as half of them do in most recordings.
//!
//! An export takes as long as the server needs to take rows apart. It fills in a column's default sooner than it reads a
//! field, so such columns get their value as a default for a while, and are left out of `COPY`.

use super::super::schema::Columns;
use crate::Value;

/// So many rows are sent whole before anything is taken for constant.
const WATCHED_ROWS: usize = 4096;

#[derive(Default)]
pub(super) struct Constants {
    rows: usize,
    /// By column: the value that it has had in every row.
    values: Vec<Option<i64>>,
}

/// What must be done before a row is sent.
#[derive(PartialEq)]
pub(super) enum Change {
    None,
    /// The rows so far must be sent, and the defaults set.
    Declare,
    /// The rows so far must be sent, since fewer columns are left out from now on.
    Widen,
}

impl Constants {
    #[inline]
    pub fn change_for(&self, row: &[Value]) -> Change {
        let deviates =
            |(usual, value): (&Option<i64>, &Value)| usual.is_some_and(|n| *value != Value::Integer(n));
        match self.rows {
            ..WATCHED_ROWS => Change::None,
            WATCHED_ROWS => Change::Declare,
            _ if self.values.iter().zip(row).any(deviates) => Change::Widen,
            _ => Change::None,
        }
    }

    /// Notes the next row, after its [`Change`] has been seen to.
    #[inline]
    pub fn note(&mut self, row: &[Value], change: &Change) {
        let integer = |value: &Value| if let Value::Integer(number) = *value { Some(number) } else { None };
        // Row 0 stands for "unknown", and is like no other.
        if self.rows == 1 {
            self.values = row.iter().map(integer).collect();
        } else if self.rows < WATCHED_ROWS || *change != Change::None {
            for (usual, value) in self.values.iter_mut().zip(row) {
                usual.take_if(|usual| Some(*usual) != integer(value));
            }
        }
        self.rows += 1;
    }

    fn has_defaults(&self) -> bool {
        self.rows > WATCHED_ROWS
    }

    /// Whether `COPY` leaves out the column at `index`.
    #[inline]
    pub fn omits(&self, index: usize) -> bool {
        self.has_defaults() && self.values[index].is_some()
    }

    /// The statement that sets the defaults, if any column is constant.
    pub fn declaration(&self, columns: Columns) -> Option<String> {
        let clause = |((name, kind), value): (&(&str, _), &Option<i64>)| {
            Some(format!("ALTER \"{name}\" SET DEFAULT '{}'", super::as_stored((*value)?, *kind)))
        };
        alter(columns.iter().zip(&self.values).filter_map(clause))
    }

    /// The statement that takes them away again, if they were set.
    pub fn retraction(&self, columns: Columns) -> Option<String> {
        alter(columns.iter().map(|(name, _)| format!("ALTER \"{name}\" DROP DEFAULT")))
            .filter(|_| self.has_defaults())
    }
}

fn alter(clauses: impl Iterator<Item = String>) -> Option<String> {
    let clauses = Vec::from_iter(clauses);
    (!clauses.is_empty()).then(|| format!("ALTER TABLE samples {}", clauses.join(", ")))
}
