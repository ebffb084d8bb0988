//! `ferf record`, `list` and `archive` on the running kernel, beside perf.

mod arm_guest;
mod attributes;
mod bundles;
mod callers;
mod faults;
mod harm;
mod kcore;
mod leftovers;
mod list;
mod losses;
mod memory;
mod programs;
mod readers;
mod running;
mod support;
mod unwinding;
