//! The view of blocked time by the stack that waited and the stack that ended the wait.

use std::collections::BTreeMap;

use ferf_data::CpuMode;
use ferf_profile::{Cost, Distribution, Label, Profile, Thread, printable};
use ferf_session::stack::{FunctionKind, SiteId, Stack, Tables};

/// A thread and where it was, or what stands for a waker that is no thread.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side {
    /// `None` for a timer or a device.
    pub thread: Option<String>,
    /// As [`functions`] gives them.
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

/// The functions that tell where a thread is, innermost first. The kernel's are there only if there are no others. Of
/// the C library's, only the one that the program called is.
pub fn functions(stack: Stack, tables: &Tables) -> Vec<String> {
    let mut user = Vec::new();
    let mut kernel = Vec::new();
    // How many of the user's frames, from the innermost, are the C library's.
    let mut in_libc = 0;
    let mut has_user_frames = false;
    for id in stack.sites(tables) {
        let site = tables.site(id);
        let binary = site.binary.map_or(&[][..], |binary| tables.text(tables.binary(binary).short_name));
        let is_libc = binary.starts_with(b"libc.so") || binary.starts_with(b"ld-musl");
        for frame in &site.functions {
            if matches!(tables.function(frame.function).kind, FunctionKind::Unmapped | FunctionKind::Wait) {
                continue;
            }
            let name = printable(&tables.label(frame.function)).into_owned();
            if site.mode == CpuMode::Kernel {
                kernel.push(name);
            } else {
                in_libc += usize::from(is_libc && in_libc == user.len());
                has_user_frames |= id != SiteId::CUT;
                user.push(name);
            }
        }
    }
    if user.get(in_libc).is_some_and(|caller| caller != "_start") {
        user.drain(..in_libc.saturating_sub(1));
    }
    if has_user_frames { user } else { kernel }
}

/// Of [`Waits::blocked`](crate::Waits::blocked), the longest first.
pub fn pairs(blocked: &Profile) -> Vec<Pair> {
    let side = |thread: Option<Thread>, stack: Option<Stack>| Side {
        thread: thread.map(|thread| printable(blocked.text(thread.name)).into_owned()),
        functions: stack.map_or(Vec::new(), |stack| functions(stack, blocked.tables())),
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
