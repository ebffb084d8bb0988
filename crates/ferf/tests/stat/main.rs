//! `ferf stat` and `ferf top`, on this machine's kernel.

mod counts;
mod formats;
mod hardware;
#[allow(dead_code, reason = "it is shared with the tests of `script`")]
#[path = "../script/run.rs"]
mod run;
mod seccomp;
mod switches;
mod top;
mod users;

use std::process::Child;

use run::Scratch;

/// Has the program `known`: see `known.c`.
fn with_program() -> Option<Scratch> {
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

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
