//! `-g`: the style of call trees, and their text.

mod print;
mod style;

pub use print::{Printer, put_call};
pub use style::{Shape, Style};
