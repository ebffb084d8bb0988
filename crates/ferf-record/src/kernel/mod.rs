//! Open events and their ring buffers.

mod fallback;
mod open;
mod refusal;
mod ring;

pub use open::Opened;
pub use ring::{Ring, each_record};
