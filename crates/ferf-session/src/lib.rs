//! A recording's events in time order, each with the process state of its moment, on every core.
//!
//! A consumer has three parts, which [`Session::run`] drives:
//!
//! 1. [`Select`] sees every [`Item`] in order, on one thread at a time, and keeps those that it wants.
//! 2. [`Render`] turns batches of kept items into output, on every core.
//! 3. A sink receives each batch's output, in order.
//!
//! The result is the same for any number of threads.

mod arch;
mod batch;
mod code;
mod crew;
mod item;
mod machine;
mod order;
mod pipeline;
mod place;
mod session;
pub mod stack;
mod summary;
mod timeline;
mod trace;

pub use arch::Arch;
pub use code::Instruction;
pub use item::Item;
pub use machine::{Dso, JitLoad, JitSchedule, Task};
pub use pipeline::{Render, Select};
pub use place::{Place, Region, SpaceVersion, Spot, SpotKey};
pub use session::{Options, Session};
pub use summary::Summary;
pub use trace::{Period, PtInfo, SpeCore, SpeInfo, TraceOptions, Traced, Wanted, branch_flag};
