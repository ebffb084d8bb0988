//! `script` and `mem report` on a generated Arm SPE trace, beside perf's.

use std::path::Path;

use ferf_testkit::spe::{Program, Workload};

use crate::measure::{anonymous_megabytes, command, fingerprint, is_same_for_any_jobs, medians, seconds};
use crate::{Bench, Target};

/// They come to a little over 200 MB.
const OPERATIONS: usize = 3_300_000;

/// Runs its arguments, and drops the names of the kernel's functions. `mem report -D` takes no `--kallsyms`, so
/// there perf names the AArch64 kernel's addresses from this machine's kernel. It also drops the first sample's line,
/// in which perf garbles the data address.
const MASKED: &str = r#""$0" "$@" | sed '2d; /\[kernel\.kallsyms\]:/s/\]:.*/]/'"#;

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let program = Program::build(folder.path()).ok_or("the SPE suite needs aarch64-linux-gnu-gcc")?;
    let workload = Workload { operations: OPERATIONS, queues: 8, round: 100_000, ..Workload::default() };
    let (path, file) =
        (folder.path().join("spe.data").display().to_string(), workload.generate(&program).0.file());
    let size = file.len() / 1_000_000;
    std::fs::write(&path, file).map_err(|error| error.to_string())?;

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
        let (perf, ferf) = (|| command(&perf, &arguments), || command(&ferf, &arguments));
        let [theirs] = medians(1, [&|| seconds(&mut perf())])?;
        let [ours] = medians(3, [&|| seconds(&mut ferf())])?;
        let memory = anonymous_megabytes(&mut ferf())?;
        let detail = format!("{size} MB: perf {theirs:.2} s, ferf {ours:.3} s in {memory:.0} MB");
        bench.report(
            &format!("spe: speed-up of {line}"),
            theirs / ours,
            if line.ends_with("-D") { Target::None } else { Target::AtLeast(10.0) },
            &detail,
        );
    }
    Ok(())
}
