//! Whether `script` and `mem report` print what perf's do, on a generated Arm SPE trace.

use std::path::Path;

use ferf_testkit::spe::{Program, Workload};

use crate::measure::{anonymous_megabytes, command, fingerprint, is_same_for_any_jobs};
use crate::{Bench, Target};

/// They come to 64 MB.
const OPERATIONS: usize = 1_000_000;

/// Runs its arguments, and drops the names of the kernel's functions. `mem report -D` takes no `--kallsyms`, so
/// there perf names the AArch64 kernel's addresses from this machine's kernel. It also drops the first sample's line,
/// in which perf garbles the data address.
const MASKED: &str = r#""$0" "$@" | sed '2d; /\[kernel\.kallsyms\]:/s/\]:.*/]/'"#;

/// Writes `spe.data`, and returns its path.
pub fn generate(folder: &Path) -> Result<String, String> {
    let program = Program::build(folder).ok_or("the SPE trace needs aarch64-linux-gnu-gcc")?;
    let workload = Workload { operations: OPERATIONS, queues: 8, round: 100_000, ..Workload::default() };
    let path = folder.join("spe.data");
    std::fs::write(&path, workload.generate(&program).0.file()).map_err(|error| error.to_string())?;
    Ok(path.display().to_string())
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let path = generate(folder.path())?;
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    for (line, is_whole) in [
        ("script", true),
        ("script -F +addr,+data_src,+weight,+phys_addr", true),
        ("mem report -D", true),
        // perf merges some entries of a report that ferf keeps apart; see docs/reference/differences.md.
        ("mem report --stdio --sort mem,sym", false),
        ("mem report --stdio", false),
    ] {
        let mut arguments = Vec::from_iter(line.split(' ').chain(["-i", &path]));
        arguments.extend(["--kallsyms", "/dev/null"].iter().filter(|_| !line.ends_with("-D")));
        let printed = |tool: &Path| match line.ends_with("-D") {
            true => fingerprint(
                command(Path::new("bash"), &["-o", "pipefail", "-c", MASKED]).arg(tool).args(&arguments),
            ),
            false => fingerprint(&mut command(tool, &arguments)),
        };
        if is_whole {
            bench.check(&format!("spe: perf's bytes from {line}"), printed(&perf)? == printed(&ferf)?);
        } else {
            bench.check(
                &format!("spe: {line}: same bytes, any jobs"),
                is_same_for_any_jobs(&ferf, &arguments)?,
            );
        }
        let memory = anonymous_megabytes(&mut command(&ferf, &arguments))?;
        bench.report(&format!("spe: MB for {line}"), memory, Target::None, "");
    }
    Ok(())
}
