//! `ferf mem`: where loads and stores were served from, and how long they took.

mod record;
mod report;

use std::ffi::OsString;

use crate::Failure;
use crate::args::{Applied, Command, Opt, Value};
pub use record::COMMAND as RECORD;
pub use report::COMMAND as REPORT;

/// The options that may come before the subcommand, spelt as it takes them.
type Leading = Vec<OsString>;

fn pass(leading: &mut Leading, name: &str, value: Value) -> Applied {
    leading.extend([name.into(), value.path().into()]);
    Ok(())
}

fn pass_flag(leading: &mut Leading, name: &str, is_on: bool) {
    leading.push(format!("--{}{name}", if is_on { "" } else { "no-" }).into());
}

pub static COMMAND: Command<Leading> = Command {
    name: "mem",
    usage: "[<options>] record|report [<options>]",
    options: &[&[
        Opt::value("type", "list", "load, store or both (default)", |l, v| pass(l, "--type", v)).short('t'),
        Opt::value("cpu", "list", "only these CPUs", |l, v| pass(l, "--cpu", v)).short('C'),
        Opt::flag("force", "read a recording that another user owns", |l, on| pass_flag(l, "force", on))
            .short('f'),
        Opt::flag("verbose", "say more on standard error", |l, on| pass_flag(l, "verbose", on)).short('v'),
        Opt::flag("phys-data", "with physical addresses", |l, on| pass_flag(l, "phys-data", on)).short('p'),
        Opt::flag("data-page-size", "with page sizes", |l, on| pass_flag(l, "data-page-size", on)),
    ]],
    examples: &[
        ("ferf mem record ./app", "sample a program's loads and stores"),
        ("ferf mem report --summary", "levels, latencies and contended cache lines, on one screen"),
        ("ferf mem report --stdio --sort mem,symbol", "which functions wait for which level"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut leading = Leading::new();
    let rest = COMMAND.parse(arguments, &mut leading)?;
    let Some((name, rest)) = rest.split_first() else {
        return Err(COMMAND.misuse("say `record` or `report`"));
    };
    leading.extend_from_slice(rest);
    let is = |whole: &str| name.len() >= 3 && whole.as_bytes().starts_with(name.as_encoded_bytes());
    if is("record") {
        record::run(&leading)
    } else if is("report") {
        report::run(&leading)
    } else {
        Err(COMMAND.misuse(format_args!("{name:?} is neither `record` nor `report`")))
    }
}
