//! `ferf report` and `ferf mem report`, run as a user would run them.

mod against_perf;
mod browser;
mod differences;
mod memory;
mod profiles;
#[allow(dead_code, reason = "it is shared with the tests of `script`")]
#[path = "../script/run.rs"]
mod run;
