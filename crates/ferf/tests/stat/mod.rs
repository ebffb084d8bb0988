//! `ferf stat`, on this machine's kernel.

mod counts;
mod formats;
mod hardware;
mod seccomp;
mod switches;
mod users;

use ferf_testkit::scratch::Scratch;

/// Has the program `known`: see `known.c`.
pub fn with_program() -> Option<Scratch> {
    ferf_testkit::may_record()?;
    let (compiler, scratch) = (ferf_testkit::tool("cc")?, Scratch::new());
    scratch.write("known.c", include_str!("known.c"));
    scratch.run(compiler, "-O1 -g -fomit-frame-pointer -o known known.c").ok();
    Some(scratch)
}

/// The same, for a test that counts system calls. Their tracepoints need root.
fn with_tracepoints() -> Option<Scratch> {
    ferf_testkit::root()?;
    with_program()
}
