//! What the user has chosen to see.

use ferf_data::kind;
use ferf_session::stack::{Grain, Policy};
use ferf_session::{Names, TraceOptions};

use crate::Switch;
use crate::fields::{Choices, Field};

/// Each field stands for options of `perf script`.
#[derive(Default)]
pub struct Settings {
    pub choices: Choices,
    pub style: Style,
    pub sideband: Sideband,
    pub switch: Switch,
    pub header: bool,
    pub relative_time: bool,
    pub delta_time: bool,
    pub stitches_lbr: bool,
    /// `--graph-function`
    pub graphed: Option<Names>,
}

impl Settings {
    /// The coarsest sites that have all that the fields, or a script's handlers, show.
    pub(crate) fn policy(&self, asked: Policy, is_for_script: bool) -> Policy {
        let shows = |field| self.choices.include(&[field]);
        let needs_symbols = shows(Field::Sym) || asked.inlines || !self.style.stop_at.is_empty();
        let grain = if is_for_script {
            ferf_export::GRAIN
        } else if shows(Field::SourceLine) || shows(Field::DsoOffset) {
            Grain::Offset
        } else if needs_symbols {
            Grain::Function
        } else {
            Grain::Binary
        };
        Policy { grain, lines: if is_for_script { asked.inlines } else { shows(Field::SourceLine) }, ..asked }
    }

    /// Tells a decoder what the other settings need of it. A filter library may ask for anything.
    pub fn prepare_for_trace(&mut self, trace: &mut TraceOptions, has_dlfilter: bool) {
        self.style.dumps_trace = !trace.is_off;
        trace.is_off |= self.style.dump;
        trace.tracks_depth = self.choices.include(&[Field::CallIndent]) || self.graphed.is_some();
        trace.shows_instructions = has_dlfilter
            || self.choices.include(&[Field::Instruction, Field::InstructionLength, Field::Disassembly]);
        trace.shows_cycles = has_dlfilter || self.choices.include(&[Field::Ipc]);
    }
}

/// The settings that rendering needs. They do not change once the first record is read.
#[derive(Clone, Default)]
pub struct Style {
    pub nanoseconds: bool,
    pub latency: bool,
    pub hides_stacks: bool,
    pub stop_at: Names,
    pub full_source_path: bool,
    pub kernel_path: bool,
    /// Names of binaries are cut and padded to it.
    pub dso_width: Option<usize>,
    pub full_header: bool,
    pub dump: bool,
    pub dump_unsorted: bool,
    /// Whether a dump shows the packets of a hardware trace.
    pub dumps_trace: bool,
}

/// Which `--show-*-events` flags are on.
#[derive(Default, Clone, Copy)]
pub struct Sideband {
    pub all: bool,
    pub task: bool,
    pub mmap: bool,
    pub switch: bool,
    pub namespace: bool,
    pub cgroup: bool,
    pub lost: bool,
    pub round: bool,
    pub bpf: bool,
    pub text_poke: bool,
}

impl Sideband {
    pub fn shows(&self, kind: u32) -> bool {
        let by_own_flag = match kind {
            kind::COMM | kind::FORK | kind::EXIT => self.task,
            kind::MMAP | kind::MMAP2 => self.mmap,
            kind::SWITCH | kind::SWITCH_CPU_WIDE => self.switch,
            kind::NAMESPACES => self.namespace,
            kind::CGROUP => self.cgroup,
            kind::LOST => self.lost,
            kind::FINISHED_ROUND => self.round,
            kind::KSYMBOL => self.bpf || self.text_poke,
            kind::BPF_EVENT | kind::BPF_METADATA => self.bpf,
            kind::TEXT_POKE => self.text_poke,
            kind::SAMPLE | kind::ATTR.. => return false,
            _ => false,
        };
        by_own_flag || self.all
    }
}
