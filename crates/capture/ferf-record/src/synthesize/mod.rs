//! Records for what was there before the recording began, as the kernel would have written them.

mod bpf;
mod kernel;
mod tasks;

pub use bpf::programs;
pub use kernel::{Symbol, hidden_addresses, kernel, modules, symbols, text_address};
pub use tasks::{Tasks, cgroups};
