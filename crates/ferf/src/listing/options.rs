//! The command line of `ferf script`.

use std::path::PathBuf;

use ferf_script::{Settings, Switch};
use ferf_scripting::python::skeleton;
use ferf_session::Names;

use crate::args::{Command, Opt, Value, flag};
use crate::filter;
use crate::input::Input;

#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub text: Settings,
    pub script: Option<PathBuf>,
    /// The script that `-g` writes.
    pub skeleton: Option<PathBuf>,
    pub header_only: bool,
    pub dlfilter: Option<PathBuf>,
    pub dlargs: Vec<Vec<u8>>,
    pub lists_dlfilters: bool,
}

ferf_args::shares!(Options, input: Input, text.switch: Switch);

type O = Opt<Options>;

#[rustfmt::skip]
static PRINTING: &[O] = &[
    O::value("fields", "list", "the fields to print: [hw|sw|trace|raw|break:]a,b or +a,-b", |o, v| {
        o.text.choices.apply(v.text()?)
    }).short('F'),
    flag!("header", text.header, "print the recording's header first"),
    flag!("header-only", header_only, "print only the header"),
    flag!("show-info", text.style.full_header, "add the machine's topology to the header").short('I'),
    flag!("ns", text.style.nanoseconds, "print times to the nanosecond"),
    flag!("reltime", text.relative_time, "count times from the first event"),
    flag!("deltatime", text.delta_time, "count times from the previous event"),
    flag!("Latency", text.style.latency, "narrow the name and CPU columns").short('L'),
    flag!("show-kernel-path", text.style.kernel_path, "print the file behind [kernel.kallsyms]"),
    flag!("dump-raw-trace", text.style.dump, "also dump every record").short('D'),
    flag!("dump-unsorted-raw-trace", text.style.dump_unsorted, "the same, in the order of the file"),
];

#[rustfmt::skip]
static SCRIPTS: &[O] = &[
    O::value("script", "file",
        "give the events to this Python script, with the arguments that follow", |o, v| v.store(&mut o.script)).short('s'),
    O::value("gen-script", "python", "write perf-script.py, with a handler for each tracepoint", |o, v| {
        skeleton::file_for(v.text()?).map(|file| o.skeleton = Some(file))
    }).short('g'),
];

#[rustfmt::skip]
static STACKS: &[O] = &[
    flag!("hide-call-graph", text.style.hides_stacks, "print only the sampled address, not its stack").short('G'),
    O::value("stop-bt", "list", "end each stack at these symbols", |o, v| {
        Names::parse(v.bytes()).map(|names| o.text.style.stop_at = names)
    })
    .or_unset(|o| o.text.style.stop_at = Names::default()),
    flag!("full-source-path", text.style.full_source_path, "print the whole path of a source file"),
    flag!("stitch-lbr", text.stitches_lbr, "deepen LBR call stacks with those of earlier samples"),
    flag!("merge-callchains", input.session.joins_deferred_frames,
        "join deferred user frames to their samples (default)"),
];

#[rustfmt::skip]
static EVENTS: &[O] = &[
    flag!("show-task-events", text.sideband.task, "print forks, exits and name changes"),
    flag!("show-mmap-events", text.sideband.mmap, "print mappings"),
    flag!("show-switch-events", text.sideband.switch, "print context switches"),
    flag!("show-namespace-events", text.sideband.namespace, "print namespaces"),
    flag!("show-cgroup-events", text.sideband.cgroup, "print cgroups"),
    flag!("show-lost-events", text.sideband.lost, "print where the recorder fell behind"),
    flag!("show-round-events", text.sideband.round,
        "print the recorder's rounds, and all else in the order of the file"),
    flag!("show-bpf-events", text.sideband.bpf, "print BPF programs and their symbols"),
    flag!("show-text-poke-events", text.sideband.text_poke, "print changes to kernel code"),
    flag!("show-all-events", text.sideband.all, "print every side-band event, in time order").ours(),
];

impl Options {
    /// What the options that stand for a view of a trace have in common.
    fn show_trace(&mut self, fields: &str, samples: &str) {
        self.text.style.nanoseconds = true;
        let applied = self.text.choices.apply(fields).and(self.input.session.trace.add(Some(samples)));
        applied.expect("the callers' fields and letters are valid");
    }
}

static TRACES: &[O] = &[
    O::optional(
        "insn-trace",
        "raw|disasm",
        "print every instruction of a trace, as bytes or as text",
        |o, v| {
            let fields = match v.map(Value::text).transpose()? {
                None | Some("" | "raw") => "+insn,-event,-period",
                Some("disasm") => "+disasm,-event,-period",
                Some(_) => return Err("expects raw or disasm".into()),
            };
            o.show_trace(fields, "i0nse");
            Ok(())
        },
    ),
    O::flag("call-trace", "print the calls of a trace, indented by depth", |o, on| {
        if on {
            o.text.style.dso_width = Some(50);
            o.show_trace("-ip,-addr,-event,-period,+callindent", "cewp");
        }
    }),
    O::flag("call-ret-trace", "print its returns too", |o, on| {
        if on {
            o.show_trace("-ip,-addr,-event,-period,+callindent,+flags", "crewp");
        }
    }),
    O::value("graph-function", "list", "print only these functions and what they call", |o, v| {
        Names::parse(v.bytes()).map(|names| o.text.graphed = Some(names))
    })
    .or_unset(|o| o.text.graphed = None),
];

static LIBRARIES: &[O] = &[
    O::value("dlfilter", "file", "let this shared library judge each sample", |o, v| {
        v.store(&mut o.dlfilter)
    }),
    O::value("dlarg", "text", "an argument for that library; may be repeated", |o, v| {
        o.dlargs.push(v.bytes().to_vec());
        Ok(())
    }),
    flag!("list-dlfilters", lists_dlfilters, "list the libraries here and among perf's"),
];

const NO_SCRIPTS: &str = "ferf has no scripts of its own; run one with -s";
const NO_GUESTS: &str = "ferf does not resolve samples of guest machines";

static LACKING: &[O] = &[
    O::lacking("list", NO_SCRIPTS).short('l'),
    O::lacking("all-cpus", NO_SCRIPTS).short('a'),
    O::lacking("xed", "ferf has a disassembler of its own: use --insn-trace=disasm"),
    O::lacking("max-blocks", "ferf does not disassemble branch stacks"),
    O::lacking("debug-mode", "ferf reports events out of order without being asked").short('d'),
    O::lacking("per-event-dump", "run once for each type of event, with -F to silence the others"),
    O::lacking("unwind-style", "ferf has one unwinder, its own"),
    O::lacking("addr2line", "ferf runs no other program to read debug data"),
    O::lacking("guestmount", NO_GUESTS),
    O::lacking("guestvmlinux", NO_GUESTS),
    O::lacking("guestkallsyms", NO_GUESTS),
    O::lacking("guestmodules", NO_GUESTS),
    O::lacking("guest-code", NO_GUESTS),
];

pub static COMMAND: Command<Options> = Command {
    name: "script",
    usage: "[<options>] [-s] [<script.py> [<arguments>]]",
    options: &[
        &Input::file_options(),
        PRINTING,
        STACKS,
        &Input::stack_options(),
        &Input::unmapped_option(),
        &Input::verbose_option(),
        &filter::options(),
        EVENTS,
        &filter::switch_options(),
        &Input::trace_options(),
        TRACES,
        LIBRARIES,
        SCRIPTS,
        &Input::symbol_options(),
        LACKING,
    ],
    examples: &[
        ("ferf script", "print every sample in perf.data"),
        ("ferf script -i run.data -F comm,pid,time,ip,sym", "choose the fields"),
        ("ferf script --time 10%/2 -c nginx", "only nginx, in the second tenth of the recording"),
        ("ferf script --call-trace", "print the calls in an Intel PT trace"),
        ("ferf script --show-all-events", "also print forks, mappings, lost samples and the like"),
    ],
};
