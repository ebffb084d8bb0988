//! ferf in perf's place: its name, its settings, its manual, and recordings from people who cannot be trusted.

mod limits;
mod manual;
mod outputs;
#[allow(dead_code, reason = "it is shared with the tests of `script`")]
#[path = "../script/run.rs"]
mod run;
mod settings;
mod stand_in;
mod untrusted;
