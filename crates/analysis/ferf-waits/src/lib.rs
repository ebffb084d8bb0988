//! Elapsed time: what each thread was doing at each moment, who ended its waits, and what delayed the end.
//!
//! ```text
//! records -> decode -> tracker -> spans -> pieces ------> observations -> profiles
//!            (every    (in time            (all, or the    \-> the split, and the page's tracks
//!             core)     order)              critical path)
//! ```
//!
//! [`read`] does all of that in the one reading of a recording. Unless elapsed time itself is shown, spans are added
//! up and forgotten as it goes.

mod decode;
mod event;
mod marker;
mod model;
mod observe;
mod path;
mod read;
mod split;
pub mod switches;
mod tracker;
mod tracks;
mod unseen;
pub mod wakers;

pub use decode::is_of_scheduler;
pub use marker::Marker;
pub use model::{Contents, Model, Piece, Span, State, Thread, Waker};
pub use path::{End, PathError};
pub use read::{CRITICAL_PATH, Elapsed, Error, Extra, Options, WALL_TIME, Waits, read};
pub use split::Split;
pub use tracks::{Stretch, Tracks};
