//! Arm SPE, on generated recordings. perf judges the generator, and then ferf.

mod damage;
mod exports;
mod packets;
mod samples;

use ferf_testkit::scratch::Scratch;
use ferf_testkit::spe::Program;

/// Keeps perf from naming the made-up kernel's addresses after this machine's.
const SCRIPT: &str = "script --kallsyms /dev/null";

/// A folder with the program in it.
fn with_program() -> Option<(Scratch, Program)> {
    let scratch = Scratch::new();
    Program::build(&scratch.path("")).map(|program| (scratch, program))
}
