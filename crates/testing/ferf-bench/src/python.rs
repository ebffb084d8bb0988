//! perf's own Python scripts, under perf and under ferf. It needs what the suite `export` needs, and
//! `PERF_EXEC_PATH`, and a Python with PySide2 in `FERF_PYTHON`.

use std::path::Path;

use crate::export::{every_row, login_variables, psql, server};
use crate::measure::{command, fingerprint, seconds};
use crate::{Bench, Target};

/// Where a script leaves its result.
#[derive(Clone, Copy)]
enum Outcome {
    File,
    Sqlite,
    Postgres,
}

/// `OUT` stands for the name of the result, which is also where standard output goes if there is no `OUT`.
const SCRIPTS: [(&str, Outcome); 5] = [
    ("stackcollapse.py", Outcome::File),
    ("gecko.py -- --save-only OUT", Outcome::File),
    ("flamegraph.py -- --format json -o OUT", Outcome::File),
    ("export-to-sqlite.py OUT all calls callchains", Outcome::Sqlite),
    ("export-to-postgresql.py OUT all calls callchains", Outcome::Postgres),
];

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let server = server()?;
    let out = format!("bench_script_{}", std::process::id());
    for (line, outcome) in SCRIPTS {
        // Under perf, the PostgreSQL script aborts on `build`.
        let recording =
            bench.recording(if matches!(outcome, Outcome::Postgres) { "stacks" } else { "build" });
        let once = |program: &Path, input: &[&str]| -> Result<_, String> {
            let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
            let (words, path) = (line.replace("OUT", &out), folder.path().join(&out));
            let mut script = command(program, &["script", "--no-inline"]);
            script
                .args(input)
                .arg("-s")
                .args(words.split(' '))
                .current_dir(&folder)
                .envs(login_variables(&server));
            if words == line {
                script.stdout(std::fs::File::create(&path).map_err(|error| error.to_string())?);
            }
            let (time, path) = (seconds(&mut script), path.to_string_lossy());
            let result = fingerprint(&mut match outcome {
                Outcome::File => command(Path::new("cat"), &[&path]),
                Outcome::Sqlite => command(Path::new("sqlite3"), &[&path, &every_row()]),
                Outcome::Postgres => psql(&server, &out, &every_row()),
            });
            seconds(&mut psql(&server, "postgres", &format!("DROP DATABASE IF EXISTS {out}")))?;
            Ok((time?, result?))
        };
        let name = line.split(' ').next().unwrap_or(line);
        // ferf has better names for some callers and threads, so results are compared for the leaves of a part of `stacks`.
        let leaves = ["-i", &bench.recording("stacks"), "--time", "5%/10", "--max-stack", "1"];
        let ((_, expected), (_, actual)) = (once(&bench.perf, &leaves)?, once(&bench.ferf, &leaves)?);
        bench.check(&format!("{name}: perf's result"), expected == actual && expected.0 != 0);

        let whole = ["-i", &recording];
        let ((theirs, _), (ours, _)) = (once(&bench.perf, &whole)?, once(&bench.ferf, &whole)?);
        let detail = format!("perf {theirs:.1} s, ferf {ours:.1} s");
        bench.report(&format!("{name}: speed-up"), theirs / ours, Target::AtLeast(1.0), &detail);
    }
    Ok(())
}
