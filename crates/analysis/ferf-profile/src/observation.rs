//! What an analysis hands to a profile: one sample, one wait, or one piece of running.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ferf_data::{CpuMode, Sample};
use ferf_session::Item;
use ferf_session::stack::{
    Code, FileOffset, Frame, Language, Resolver, Sampled, SiteId, Stack, StackId, Tables, TextId,
};

use crate::{Cost, Detail, MeasureId};

/// A thread for as long as it has one name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    pub name: TextId,
}

/// Where in the code a thread was. What the [`Detail`] did not ask for is zero.
#[derive(Debug, Clone, Copy)]
pub struct Location {
    pub stack: Stack,
    /// Whether the stack is a call chain, and not just the sampled address.
    pub has_chain: bool,
    /// The sampled address, without the functions that are inlined there.
    pub site: SiteId,
    /// That address in the site's binary, unless the site stands in for that of a hidden interpreter.
    pub offset: Option<FileOffset>,
    /// Where its cost lies among instructions and lines, if that is not at the sampled address.
    pub instruction: Option<(SiteId, FileOffset)>,
    /// That address, in memory.
    pub address: u64,
    pub mode: CpuMode,
}

impl Location {
    /// `stitched` are the callers beyond the end of an LBR call stack.
    #[inline(always)]
    pub fn of_sample(
        resolver: &mut Resolver,
        item: &Item,
        sample: &Sample,
        stitched: &[u64],
        detail: &Detail,
    ) -> Location {
        let mode = item.record.cpu_mode();
        let mut site = SiteId::UNMAPPED;
        let mut offset = None;
        // This comes first, since it mostly leaves the sampled site at hand.
        let sampled = || Sampled { stitched, ..item.sampled(sample) };
        let hides_interpreters = resolver.hides_interpreters(&item.task);
        let whole = (detail.stacks || hides_interpreters).then(|| resolver.stack(&sampled()));
        if detail.sampled_sites || detail.instructions {
            let frame = Frame::instruction(mode, sample.ip);
            let located = resolver.symbol_site(&item.task, frame);
            site = located.site;
            if site == SiteId::UNMAPPED {
                site = resolver.unmapped_site(frame);
            } else if detail.instructions {
                offset = Some(resolver.offset(&item.task, frame, located));
            }
        }
        let mut stack = Stack { leaf: site, callers: StackId::EMPTY };
        let tables = resolver.tables();
        let mut instruction = None;
        if detail.own_language && item.task.has_hosted_code() && !has_own_lines(tables, site) {
            instruction = resolver.innermost(&sampled(), |site| tables.language(site).is_hosted());
        }
        if let Some(whole) = whole {
            let is_interpreter = |site| tables.language(site) == Language::Interpreter;
            if hides_interpreters && is_interpreter(site) && !is_interpreter(whole.leaf) {
                site = whole.leaf;
                offset = None;
                if detail.instructions && instruction.is_none() {
                    instruction = resolver.innermost(&sampled(), |site| !is_interpreter(site));
                }
            }
            stack = if detail.stacks { whole } else { Stack { leaf: site, ..stack } };
        }
        let has_chain = detail.stacks && sample.callchain.is_some();
        Location { stack, has_chain, site, offset, instruction, address: sample.ip, mode }
    }

    /// Of a stack that ends in a label.
    pub fn of_label(stack: Stack) -> Location {
        Location {
            stack,
            has_chain: true,
            site: stack.leaf,
            offset: None,
            instruction: None,
            address: 0,
            mode: CpuMode::User,
        }
    }
}

/// Whether a site is in native code that has lines and is not the system's or an interpreter's: the user's own extension.
fn has_own_lines(tables: &Tables, site: SiteId) -> bool {
    let Some(binary) = tables.site(site).binary.map(|binary| tables.binary(binary)) else { return false };
    let Code::Mapped(dso) = &binary.code else { return false };
    let is_installed = |folder: &[u8]| binary.name.split(|&byte| byte == b'/').any(|part| part == folder);
    tables.language(site) == Language::Native
        && !ferf_session::symbols::is_system_file(OsStr::from_bytes(&binary.name).as_ref())
        && ![&b"lib-dynload"[..], b"site-packages", b"node_modules"].into_iter().any(is_installed)
        && dso.may_have_lines()
}

/// What else tells observations apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Label {
    /// What ended a wait. A timer or a device has no thread, and a stack of one label.
    Waker { thread: Option<Thread>, stack: Option<Stack> },
}

/// Stands for a [`Label`] or for none: see [`Profile::label`](crate::Profile::label).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LabelId(pub(crate) u32);

/// Something that a thread did, and what that cost.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub measure: MeasureId,
    pub thread: Thread,
    /// Nanoseconds on the recording's clock.
    pub time: u64,
    /// For how many nanoseconds from then on its weight is spread; 0 for a sample.
    pub duration: u64,
    /// `u32::MAX` if it is not known.
    pub cpu: u32,
    /// How many threads were running, or 1 if that was not followed.
    pub parallelism: u32,
    pub location: Location,
    pub label: Option<Label>,
    pub cost: Cost,
    /// Whether the selection rules it out by its thread, binary or symbol.
    pub is_filtered: bool,
}

/// Takes observations: [`Sums`](crate::Sums) to add them up, or a list for an export that has a row for each.
pub trait Observer {
    fn observe(&mut self, observation: &Observation);
}

impl Observer for Vec<Observation> {
    fn observe(&mut self, observation: &Observation) {
        if !observation.is_filtered {
            self.push(*observation);
        }
    }
}
