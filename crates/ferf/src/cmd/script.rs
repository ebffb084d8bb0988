//! `ferf script`.

pub use crate::listing::{COMMAND, run};
