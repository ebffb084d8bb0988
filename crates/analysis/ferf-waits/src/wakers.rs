//! The view of blocked time by the stack that waited and the stack that ended the wait.

use std::collections::BTreeMap;

use ferf_data::CpuMode;
use ferf_profile::{Cost, Distribution, Label, Profile, Thread, printable};
use ferf_session::stack::{FunctionId, FunctionKind, SiteId, Stack, Tables};

/// A thread and where it was, or what stands for a waker that is no thread.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side {
    /// `None` for a timer or a device.
    pub thread: Option<String>,
    /// Innermost first, without the inner workings of the kernel and the C library.
    pub functions: Vec<String>,
}

/// The waits at one stack that one stack ended.
pub struct Pair {
    pub waiter: Side,
    pub waker: Side,
    /// How many there were, and their nanoseconds.
    pub cost: Cost,
    /// Of their lengths in nanoseconds.
    pub distribution: Distribution,
}

/// The names of the functions that tell where a thread is, innermost first. The kernel's are there only if there are no
/// others. Of the C library's, only the one that the program called is.
fn functions(stack: Stack, tables: &Tables) -> Vec<String> {
    let shown = |id: SiteId| {
        let functions = tables.site(id).functions.iter().map(|frame| frame.function);
        functions
            .filter(|&id| !matches!(tables.function(id).kind, FunctionKind::Unmapped | FunctionKind::Wait))
    };
    let is_kernels = |id: SiteId| tables.site(id).mode == CpuMode::Kernel;
    let has_user_frames =
        stack.sites(tables).any(|id| id != SiteId::CUT && !is_kernels(id) && shown(id).next().is_some());
    let sites = stack.sites(tables).filter(|&id| is_kernels(id) != has_user_frames);
    let mut frames = Vec::from_iter(sites.flat_map(shown));

    let is_in_libc = |&&function: &&FunctionId| {
        let binary =
            tables.function(function).binary.map(|binary| tables.text(tables.binary(binary).short_name));
        binary.is_some_and(|binary| binary.starts_with(b"libc.so") || binary.starts_with(b"ld-musl"))
    };
    let in_libc = frames.iter().take_while(is_in_libc).count();
    if frames.get(in_libc).is_some_and(|&caller| tables.name(caller) != Some(b"_start")) {
        frames.drain(..in_libc.saturating_sub(1));
    }
    frames.into_iter().map(|function| printable(&tables.label(function)).into_owned()).collect()
}

/// Of [`Waits::blocked`](crate::Waits::blocked), the longest first. If it `folds`, stacks lose their interpreters.
pub fn pairs(blocked: &Profile, folds: bool) -> Vec<Pair> {
    let tables = blocked.tables();
    let shown = |stack: Stack| if folds { stack.without_interpreter(tables) } else { stack };
    let side = |thread: Option<Thread>, stack: Option<Stack>| Side {
        thread: thread.map(|thread| printable(blocked.text(thread.name)).into_owned()),
        functions: stack.map_or(Vec::new(), |stack| functions(shown(stack), tables)),
    };
    let mut sums = BTreeMap::<(Side, Side), (Cost, Distribution)>::new();
    for (key, cell) in blocked.cells() {
        let Some(Label::Waker { thread, stack }) = blocked.label(key.label) else { continue };
        let (cost, distribution) =
            sums.entry((side(Some(key.thread), Some(key.stack)), side(thread, stack))).or_default();
        *cost += cell.cost;
        blocked.add_distribution(key, distribution);
    }
    let pair = |((waiter, waker), (cost, distribution))| Pair { waiter, waker, cost, distribution };
    let mut pairs = Vec::from_iter(sums.into_iter().map(pair));
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.cost.weight));
    pairs
}
