//! How often `compare` raises a false alarm or finds a planted slowdown, and whether `diff` has perf's rows.

use std::path::Path;
use std::time::Instant;

use ferf_testkit::report::is_named;
use ferf_testkit::scratch::squeezed;
use serde_json::Value;

use crate::measure::{command, printed, seconds};
use crate::{Bench, Target};

const PROGRAMS: [(&str, &[&str], &str, &str); 2] = [
    ("c++", &["-O2", "-g"], "planted.cc", include_str!("../programs/planted.cc")),
    ("rustc", &["-O", "-g"], "planted.rs", include_str!("../programs/planted.rs")),
];

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (ferf, folder) = (bench.ferf.clone(), tempfile::tempdir().map_err(|error| error.to_string())?);
    let compare = |options: &[&str]| -> Result<Value, String> {
        let json = printed(command(&ferf, &["compare", "--json"]).args(options).current_dir(&folder))?;
        serde_json::from_str(&json).map_err(|error| error.to_string())
    };
    for (compiler, options, file, source) in PROGRAMS {
        std::fs::write(folder.path().join(file), source).map_err(|error| error.to_string())?;
        seconds(command(Path::new(compiler), options).args([file, "-o", "program"]).current_dir(&folder))?;
        let (mut found, mut longest) = (0, 0.0f64);
        for _ in 0..20 {
            let began = Instant::now();
            let answer = compare(&["./program 100", "./program 110"])?;
            longest = longest.max(began.elapsed().as_secs_f64());
            found += u32::from(
                answer["functions"][0]["name"].as_str().is_some_and(|name| name.contains("::planted")),
            );
        }
        bench.report(&format!("{file}: found first, of 20"), found.into(), Target::AtLeast(19.0), "");
        bench.report(&format!("{file}: seconds for the longest"), longest, Target::AtMost(60.0), "");
    }

    let (mut of_time, mut of_functions) = (0, 0);
    for _ in 0..100 {
        // The chance of a false alarm does not depend on the budget.
        let answer = compare(&["--budget", "2", "./program 100", "./program 100"])?;
        let figures = answer["figures"].as_object().ok_or("no figures")?;
        of_time +=
            u32::from(figures.iter().any(|(name, it)| name.ends_with("_ns") && it["has_changed"] == true));
        of_functions += u32::from(!answer["functions"][0].is_null());
    }
    bench.report("false changes in time, of 100", of_time.into(), Target::AtMost(5.0), "");
    bench.report("false changes of a function, of 100", of_functions.into(), Target::AtMost(5.0), "");
    Ok(())
}

pub fn run_diff(bench: &mut Bench) -> Result<(), String> {
    let path = bench.recording("stacks");
    let line = ["diff", &path, &path];
    // perf names a binary's unnamed code after any one of its addresses, and leaves the order of equal shares to chance.
    let named = |tool: &Path| -> Result<Vec<String>, String> {
        let mut rows = squeezed(&printed(&mut command(tool, &line))?);
        rows.retain(|row| !row.starts_with('#') && is_named(row) && !row.contains("] [unknown]"));
        rows.sort();
        Ok(rows)
    };
    let ours = named(&bench.ferf)?;
    bench.check("stacks: perf's named rows of diff", !ours.is_empty() && ours == named(&bench.perf)?);
    Ok(())
}
