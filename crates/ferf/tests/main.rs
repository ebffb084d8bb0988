//! ferf, run as its users run it. There is a folder for each command, and a few for what spans commands.
//!
//! They make one test binary, because each binary takes seconds to link. `cargo test -p ferf --test commands record::`
//! runs one folder.

mod annotate;
mod compare;
mod config;
mod export;
mod flamegraph;
mod hardware_traces;
mod help;
mod layers;
mod list;
mod mem;
mod perf;
mod record;
mod report;
mod runtimes;
mod safety;
mod sched;
mod script;
mod stat;
mod stored;
mod top;
mod views;
mod wall;

use std::path::{Path, PathBuf};

use ferf_testkit::scratch::Scratch;

const FERF: &str = env!("CARGO_BIN_EXE_ferf");

/// A path in the checkout.
fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A folder in which `compiler` has been run on a copy of `source`.
fn built(source: &str, compiler: &str, options: &str) -> Option<Scratch> {
    ferf_testkit::may_record()?;
    let (scratch, source) = (Scratch::new(), checkout(source));
    let name = source.file_name()?.to_str()?;
    scratch.write(name, std::fs::read(&source).unwrap());
    let mut compiler = scratch.command(ferf_testkit::tool(compiler)?, options);
    ferf_testkit::stdout_of(compiler.arg(name));
    Some(scratch)
}
