//! Down to the line: what each instruction and each source line of a function cost.
//!
//! [`Costs`] are the view of a profile by instruction, and if it has them by line. A [`Listing`] is one
//! function's instructions with their lines and inlined calls. [`Sources`] finds the text of those lines.

mod aarch64;
#[cfg(test)]
mod against_objdump;
mod costs;
mod listing;
mod shareable;
mod sources;
mod x86;

pub use costs::{ByMeasure, Costs, FunctionCosts, LineCosts, Sampled};
pub use ferf_profile::Cost;
pub use listing::{Flow, Instruction, Listing, Syntax, Target};
pub use sources::{Source, SourceSearch, Sources, Unavailable};
