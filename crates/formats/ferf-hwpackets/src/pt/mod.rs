//! Intel Processor Trace, after the chapter of that name in volume 3 of Intel's Software Developer's Manual.
//!
//! A [`Cutter`] turns the buffers of one CPU or thread into [`Piece`]s that each start at a PSB. A PSB restates the
//! time, the address and the mode, and return compression never reaches across it, so a piece needs nothing from
//! those before it. A [`Walker`] follows one piece through the code's [`Blocks`], and lists the [`Step`]s that its
//! [`Config`] asks for.

mod blocks;
mod clock;
mod config;
mod instruction;
mod overlap;
pub mod packet;
mod pieces;
mod returns;
mod sampler;
mod step;
mod strides;
#[cfg(test)]
mod tests;
mod walker;

pub use blocks::{Blocks, Memory};
pub use config::{Config, Detail, Listing, Period, Timing};
pub use instruction::{Disassembler, LONGEST_INSTRUCTION, Op, instruction_length};
pub use pieces::{Cutter, Piece, Placement};
pub use step::{Fault, Kind, Step, mark};
pub use walker::{Bounds, Pause, Walker};
