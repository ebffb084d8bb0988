//! `ferf record` and `archive` on the running kernel, beside perf.

mod arm_guest;
mod attributes;
mod bundles;
mod callers;
mod faults;
mod harm;
mod kcore;
mod leftovers;
mod losses;
mod programs;
mod readers;
mod running;
mod unwinding;
