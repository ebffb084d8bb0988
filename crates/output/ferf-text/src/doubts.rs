//! The sentences of doubts and gaps. Each says what is wrong, and the way out.

use std::fmt;

use ferf_session::Summary;
use ferf_session::stack::{Cut, Interpreter, Tally};
use ferf_verdict::{Doubt, Gap, Lack, Unhosted};

use crate::duration;

/// How many binaries a line names, unless `-v` asks for all.
const MOST_NAMED: usize = 5;
/// The kernel's limit on a stack copy.
const LARGEST_COPY: u64 = 65528;

/// Displays a doubt.
pub struct Sentence<'a>(pub &'a Doubt);

impl fmt::Display for Sentence<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Doubt::Incomplete(warning) => warning.fmt(f),
            Doubt::LostSamples(loss) => write!(f, "{loss}; {}", loss.remedy()),
            Doubt::LostRecords(times) => write!(
                f,
                "the recorder fell behind {times} time(s). No sample was lost, but some names or switches may be \
                 missing; record with a larger buffer (-m)"
            ),
            Doubt::UnknownRecords { kind, count } => {
                write!(f, "skipped {count} record(s) of type {kind}, which is newer than this ferf")
            }
            Doubt::UnknownEvents(count) => {
                write!(f, "skipped {count} record(s) of events that the header does not list")
            }
            Doubt::LateRecords(count) => {
                write!(f, "{count} event(s) were recorded out of order, and are shown so")
            }
            Doubt::MapTimeouts(count) => write!(
                f,
                "the mappings of {count} process(es) are incomplete; record with a longer --proc-map-timeout"
            ),
            Doubt::Privileged(programs) => f.write_str(&privileged(programs).unwrap_or_default()),
            Doubt::FewSamples(count) => {
                write!(
                    f,
                    "{count} samples make shares rough; record for longer, or at a higher frequency (-F)"
                )
            }
            Doubt::UnsampledRunning { percent } => write!(
                f,
                "{percent:.0}% of the running has no samples, and is not in these shares; to see the time in the \
                 kernel, record as root"
            ),
            Doubt::CutStacks(tally) => {
                let lines = cut_short(tally, false);
                f.write_str(&Vec::from_iter(lines.iter().take(2).map(|line| line.trim())).join(" "))
            }
            Doubt::Unnamed { percent, gap: why } => {
                let why = why.as_ref().map(|why| format!(": {}", gap(why, false))).unwrap_or_default();
                write!(f, "{percent:.1}% of samples have no function's name{why}")
            }
            Doubt::Unhosted(interpreter, why) => unhosted(f, *interpreter, *why),
            Doubt::UnreadFrames { percent } => write!(
                f,
                "{percent:.1}% of samples have [frames not read] in place of hosted functions, mostly in a program's \
                 first and last moments, or when every CPU is busy; record for longer, or as root"
            ),
            Doubt::LateFrames { percent } => write!(
                f,
                "{percent:.0}% of samples had their Python frames read a moment late, and lack the C frames inside \
                 them; that happens when the CPUs are busy, or before Linux 6.12, so record as root"
            ),
            Doubt::CoarseLines(Interpreter::Node) => f.write_str(
                "in code that V8's Maglev compiled, lines and inlined functions are those of the nearest call or check; \
                 for exact ones, run node with --no-maglev",
            ),
            Doubt::CoarseLines(_) => f.write_str(
                "Java lines and inlined methods are those of the next call or loop end; for exact ones, start the JVM \
                 under ferf, or with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints",
            ),
            Doubt::NoLines(why) | Doubt::ReusedAddresses(why) => f.write_str(&gap(why, false)),
            Doubt::NoSwitches => f.write_str("waiting is not known; record with --wall"),
            Doubt::WaitsWithoutStacks => {
                f.write_str("waits have no stacks; record with --wall to see where it sleeps")
            }
            Doubt::EstimatedWaits { estimated, waits } => write!(
                f,
                "{estimated} of {waits} waits have no recorded end, and last until their thread's next sample; \
                 record with --switch-events"
            ),
            Doubt::Overhead { waits, each, percent } => write!(
                f,
                "recording {waits} waits, at about {} each, may be {percent:.0}% of the running time; leave out \
                 --wall to time the code",
                duration(*each)
            ),
        }
    }
}

fn unhosted(f: &mut fmt::Formatter, interpreter: Interpreter, why: Unhosted) -> fmt::Result {
    let (language, versions) = match interpreter {
        Interpreter::Python => ("Python", "CPython 3.8 to 3.15"),
        Interpreter::Node => ("JavaScript", "Node 18 to 24"),
        Interpreter::Jvm => ("Java", "HotSpot 17 to 25"),
        Interpreter::DotNet => (".NET", ""),
        Interpreter::Ruby => ("Ruby", ""),
        Interpreter::Perl => ("Perl", ""),
        Interpreter::Php => ("PHP", ""),
        Interpreter::Lua => ("Lua", ""),
    };
    write!(f, "{language} functions are missing, ")?;
    match why {
        Unhosted::NotRecorded if interpreter == Interpreter::DotNet => f.write_str(
            "unless the runtime writes a map; start the program under `ferf flamegraph`, or with DOTNET_PerfMapEnabled=3",
        ),
        Unhosted::NotRecorded => {
            f.write_str("since its runtime was not read; record with `ferf flamegraph` or `ferf record --runtimes`")
        }
        Unhosted::UnknownRuntime => write!(
            f,
            "since ferf cannot read that runtime; the stacks are the interpreter's own, so use a profiler for {language}"
        ),
        Unhosted::UnknownVersion => write!(f, "since ferf does not know this version or build; it reads {versions}"),
        Unhosted::Forbidden => f.write_str(
            "since the system forbids reading the process's memory; start the program under ferf, run as root or with \
             CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope=0",
        ),
    }
}

/// The sentence about the programs that the kernel would not show, if there are any.
pub fn privileged(programs: &[Vec<u8>]) -> Option<String> {
    let names = Vec::from_iter(programs.iter().map(|name| format!("`{}`", String::from_utf8_lossy(name))));
    (!names.is_empty()).then(|| {
        format!(
            "the kernel shows nothing of {} or of what it starts, since it is setuid, setgid or has file \
             capabilities; to see it, run ferf as root with -a",
            names.join(", ")
        )
    })
}

/// All that a reading's binaries and stacks lack, a line for each.
pub fn missing_detail(summary: &Summary, stacks: &Tally, verbose: bool) -> Vec<String> {
    let gaps = ferf_verdict::gaps(summary);
    gaps.iter().map(|one| gap(one, verbose)).chain(cut_short(stacks, verbose)).collect()
}

fn gap(Gap { lack, binaries }: &Gap, verbose: bool) -> String {
    let packages = if *lack == Lack::Symbols { symbol_packages(binaries) } else { None };
    let (what, remedy) = match lack {
        Lack::UniqueNames => (
            "several functions at one address, of which the last is shown",
            "a map has no times, so record with `ferf flamegraph`, or have the runtime write a jitdump",
        ),
        Lack::JitMap => (
            "no JIT map",
            "start the program with `ferf flamegraph` or `ferf record --runtimes`, or see docs/reference/runtimes.md",
        ),
        Lack::OtherJitMap => (
            "no JIT map",
            "only generated code that ferf could not read needs one; see docs/reference/runtimes.md",
        ),
        Lack::File => {
            ("not found", "pass --symfs with a copy of the recording machine's files, or set DEBUGINFOD_URLS")
        }
        Lack::Symbols => {
            ("no symbols", "install their debug packages (-dbgsym, -debuginfo), or set DEBUGINFOD_URLS")
        }
        Lack::Lines => {
            ("no source lines", "build with -g, install their debug packages, or set DEBUGINFOD_URLS")
        }
        Lack::SplitDwarf => ("no inlined frames", "put their .dwp or .dwo files beside them"),
    };
    format!("{what}: {}; {}", list(binaries, verbose), packages.as_deref().unwrap_or(remedy))
}

/// By the `ID` in os-release(5): a command that finds or installs a file's debug package, and the debuginfod server.
const DISTRIBUTIONS: [(&str, &str, &str); 5] = [
    ("debian", "find-dbgsym-packages FILE", "https://debuginfod.debian.net"),
    ("ubuntu", "find-dbgsym-packages FILE", "https://debuginfod.ubuntu.com"),
    ("fedora", "dnf debuginfo-install $(rpm -qf FILE)", "https://debuginfod.fedoraproject.org"),
    ("centos", "dnf debuginfo-install $(rpm -qf FILE)", "https://debuginfod.centos.org"),
    ("arch", "pacman -S $(pacman -Qqo FILE)-debug", "https://debuginfod.archlinux.org"),
];

fn symbol_packages(names: &[String]) -> Option<String> {
    let file = names.iter().find(|name| ferf_session::symbols::is_system_file(name.as_ref()))?;
    let release = std::fs::read_to_string("/etc/os-release").ok()?;
    let id = release.lines().find_map(|line| line.strip_prefix("ID="))?.trim_matches('"');
    let (_, command, server) = DISTRIBUTIONS.iter().find(|distribution| distribution.0 == id)?;
    // The name comes from the recording, and the user may paste the command.
    let is_plain = file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._+-".contains(&byte));
    let command = if is_plain { command.replace("FILE", file) } else { command.to_string() };
    Some(format!("install their debug packages (`{command}`), or set DEBUGINFOD_URLS={server}"))
}

fn cut_short(stacks: &Tally, verbose: bool) -> Vec<String> {
    let (total, short) = (stacks.stacks, stacks.cut_stacks());
    if short == 0 {
        return Vec::new();
    }
    let share = |count: u64| format!("{count} ({:.1}%)", 100.0 * count as f64 / total as f64);
    let mut lines = vec![format!("{} of {total} stacks were cut short:", share(short))];
    let mut add =
        |count, why: String| lines.extend((count != 0).then(|| format!("  {} {why}", share(count))));

    let larger =
        if stacks.copy_size < LARGEST_COPY { format!("dwarf,{LARGEST_COPY}") } else { "fp".to_owned() };
    add(
        stacks.count(Cut::CopyTooShort),
        format!(
            "by the {}-byte stack copy; record with --call-graph unwind or --call-graph {larger}",
            stacks.copy_size
        ),
    );
    add(
        stacks.count(Cut::AbsentPage),
        "at a stack page that was not in memory; build with -fstack-clash-protection, which touches each one"
            .to_owned(),
    );
    let stuck_in = stacks.stuck_in.iter().map(|(name, _)| String::from_utf8_lossy(name).into_owned());
    add(
        stacks.count(Cut::UnwindData),
        format!(
            "by missing or wrong unwind data in {}; supply the files, or build with -fasynchronous-unwind-tables",
            list(&stuck_in.collect::<Vec<_>>(), verbose)
        ),
    );
    for (cut, why) in [
        (
            Cut::FramePointers,
            "by code without frame pointers; record with --call-graph unwind, which needs none",
        ),
        (
            Cut::KernelLimit,
            "by the kernel's limit on frames; record with --call-graph unwind, or raise the sysctl kernel.perf_event_max_stack",
        ),
        (Cut::Recorded, "while they were recorded; `ferf record -v` says why"),
        (Cut::Architecture, "because ferf does not unwind their architecture; record with --call-graph fp"),
        (Cut::FrameLimit, "by the limit on frames; pass a larger --max-stack"),
    ] {
        add(stacks.count(cut), why.to_owned());
    }
    lines
}

fn list(names: &[String], verbose: bool) -> String {
    match names.split_at_checked(MOST_NAMED).filter(|(_, rest)| !verbose && !rest.is_empty()) {
        Some((named, rest)) => format!("{} and {} more (-v names them)", named.join(", "), rest.len()),
        None => names.join(", "),
    }
}
