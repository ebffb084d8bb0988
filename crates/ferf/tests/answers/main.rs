//! Which line is slow, why a program waits, and whether it got slower: on programs whose truth is known.

mod annotate;
mod compare;
mod guides;
mod long_waits;
#[allow(dead_code, reason = "it is shared with the tests of `script`")]
#[path = "../script/run.rs"]
mod run;
mod sched;
mod waits;

use std::path::{Path, PathBuf};

use run::Scratch;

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
