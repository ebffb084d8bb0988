//! Elapsed time: what each thread was doing at each moment, who ended its waits, and what delayed the end.
//!
//! [`Model::read`] turns context switches, wake-ups and clock samples into each thread's [`Span`]s.
//! [`Model::critical_path`] chooses among those. [`Model::recording`] makes a recording of the spans, whose samples
//! weigh nanoseconds, so that every report, graph and export can show elapsed time without knowing of waits.

mod derive;
mod intake;
mod marker;
mod model;
mod path;
mod states;
mod unseen;

pub use derive::{Detail, WAKER_EVENT, WALL_EVENT};
pub use marker::Marker;
pub use model::{Contents, Model, Read, Span, Split, State, Thread, Waker};
pub use path::{End, PathError, Piece};
