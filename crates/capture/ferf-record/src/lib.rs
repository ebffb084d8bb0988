//! From the kernel to a recording, and from a recording to a bundle.
//!
//! A [`Recorder`] opens what a [`Plan`] says, and is polled into a [`Sink`]. It owns no signals, no terminal and no
//! command: whoever drives it can take [`Signals`], [`Control`] and [`Workload`] from here.
//! [`Catalog`] knows a machine's events, and [`bundle`] gives a recording the binaries that it needs.
//! Nothing here prints: what the user should hear is passed on as a [`Notice`].

mod background;
pub mod bundle;
mod configure;
mod control;
mod describe;
mod drain;
mod family;
pub mod inject;
mod kcore;
mod notes;
mod options;
mod output;
mod priority;
mod processes;
mod pt;
mod recorder;
mod short_lived;
pub mod signals;
mod spe;
mod synthesize;
pub mod target;
mod unwind;
pub mod values;
mod wall;
mod workers;
mod workload;

use ferf_events::{error, event, files, kernel, memory, sys};

pub use control::Control;
pub use error::{Error, Notice, Notify};
pub use event::{Catalog, Class, EventList, Listed, Source, Timer, nearest};
pub use ferf_runtimes::dotnet::MapFolder;
pub use memory::{MemoryEvent, MemoryRequest};
pub use options::{AuxTrace, ControlPath, Delay, Frequency, Options, Snapshot, Switch, Synthesis, Threads};
pub use output::{OutputFile, is_stdout, make_way};
pub use processes::{program_name, selected as selected_processes};
pub use recorder::{Finished, Live, Plan, Recorder, Sink};
pub use signals::{Signal, Signals, die_of};
pub use sys::{Usage, is_privileged, sees_kernel};
pub use values::CallGraph;
pub use workload::{Launcher, Program, Workload};

/// A thread that panics ends the recording anyway, so what it held may as well be used until then.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
