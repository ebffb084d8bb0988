//! The verdict: where a recording's elapsed time went, and how far to trust that.
//!
//! It is a view of one reading, so its figures are those of the report, the page and the exports. It holds values;
//! `ferf-text` makes sentences and JSON of them.

mod doubt;
mod gaps;
mod hosts;
mod verdict;

pub use doubt::Doubt;
pub use gaps::{Gap, Lack, gaps};
pub use hosts::Unhosted;
pub use verdict::{FunctionShare, LineShare, Verdict};
