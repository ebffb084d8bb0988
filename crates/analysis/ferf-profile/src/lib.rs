//! The one profile: stacks with their costs, of which every report, graph and export is a view.
//!
//! A [`Reader`] reads a recording once. It adds the samples up itself, and gives the records in time order to any
//! analysis that measures something else, such as waiting. Each makes [`Observation`]s, and [`Sums`] add those up by
//! what the [`Detail`] tells apart. The [`Selection`] is applied on the way in, so no two views of a [`Profile`] can
//! disagree about it.
//!
//! [`CallTree`] is the view with names, from which pages and other profilers' files are written.

mod cell;
mod comparison;
mod function;
mod intake;
mod matching;
mod measure;
mod moves;
mod naming;
mod nodes;
mod observation;
mod profile;
mod reader;
mod selection;
mod sums;
mod text;
mod threads;
mod totals;
pub mod tree;

pub use cell::{Cell, Cost, Key, percent};
pub use function::{Binary, Function, Kind};
pub use intake::{Gate, Note, Order};
pub use matching::{matching_name, name_of};
pub use measure::{Measure, MeasureId, Series, Unit, is_meant, join_kinds_of_core};
pub use moves::Moves;
pub use naming::{Namer, Names};
pub use observation::{Label, LabelId, Location, Observation, Observer, Thread};
pub use profile::Profile;
pub use reader::{Decoder, Reader, Reading};
pub use selection::{Detail, Selection, Slicing};
pub use sketches_ddsketch::DDSketch as Distribution;
pub use sums::Sums;
pub use text::{printable, without_kernel_addresses};
pub use threads::{Change, ChangeKind, NameCache, ThreadHistory};
pub use tree::CallTree;
