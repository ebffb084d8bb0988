//! Writes an Arm SPE recording, and the program that it is of, to a folder.
//!
//! `cargo run -p ferf-testkit --example spe -- FOLDER OPERATIONS [pipe] [per-thread] [no-timestamps] [no-contexts] [all]`

use std::path::Path;

use ferf_testkit::spe::{Program, Workload};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, operations, words @ ..] = &arguments[..] else {
        return Err("expects a folder and a count".into());
    };
    let (folder, mut is_pipe) = (Path::new(folder), false);
    let mut workload = Workload { operations: operations.parse()?, ..Workload::default() };
    workload.round = (workload.operations / 5).clamp(1, 100_000);
    for word in words {
        match word.as_str() {
            "pipe" => is_pipe = true,
            "per-thread" => workload.per_thread = true,
            "no-timestamps" => workload.timestamps = false,
            "no-contexts" => workload.contexts = false,
            "all" => workload.only_memory = false,
            _ => return Err(format!("unknown word `{word}`").into()),
        }
    }
    std::fs::create_dir_all(folder)?;
    let (recording, _) = workload.generate(&Program::build(folder).ok_or("no cross compiler")?);
    Ok(std::fs::write(folder.join("perf.data"), if is_pipe { recording.pipe() } else { recording.file() })?)
}
