//! Waiting time, by the stack that waited and the stack that ended the wait.

use std::collections::BTreeMap;

use ferf_data::{CpuMode, Error};
use ferf_session::stack::{Engine, FunctionKind, Policy, Stack, Tables};
use ferf_session::{Item, Session};
use ferf_waits::Marker;

use crate::text::printable;

/// A thread and where it was, or what stands for a waker that is no thread.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side {
    pub thread: String,
    /// Innermost first. The kernel's frames are there only if there are no others. Of the C library's, only the one
    /// that the program called is.
    pub functions: Vec<String>,
    pub marker: Option<&'static str>,
}

/// A sample of a [derived recording](ferf_waits::Model::recording), with names.
#[derive(Debug, Clone)]
pub struct Named {
    pub tid: i32,
    pub time: u64,
    pub nanoseconds: u64,
    /// What a wait and its waker have in common; 0 for running.
    pub link: u64,
    pub is_waker: bool,
    pub side: Side,
}

#[derive(Debug, Clone)]
pub struct Pair {
    pub waiter: Side,
    pub waker: Side,
    pub nanoseconds: u64,
}

fn side(thread: &[u8], stack: Stack, tables: &Tables) -> Side {
    let (mut user, mut kernel, mut marker) = (Vec::new(), Vec::new(), None);
    // How many of the user's frames, from the innermost, are the C library's.
    let mut in_libc = 0;
    for site in stack.sites(tables).map(|site| tables.site(site)) {
        for frame in &site.functions {
            let (function, name) = (tables.function(frame.function), tables.name(frame.function));
            let binary = site.binary.map(|binary| printable(tables.text(tables.binary(binary).short_name)));
            match name.and_then(Marker::named) {
                Some(found) => marker = Some(found.name()),
                None if function.kind == FunctionKind::Unmapped => {}
                None => {
                    let is_libc = binary
                        .as_ref()
                        .is_some_and(|name| name.starts_with("libc.so") || name.starts_with("ld-musl"));
                    in_libc += usize::from(is_libc && in_libc == user.len());
                    let name = name.map_or_else(
                        || format!("[{}]", binary.unwrap_or_default()),
                        |name| printable(name).into(),
                    );
                    if site.mode == CpuMode::Kernel { &mut kernel } else { &mut user }.push(name);
                }
            }
        }
    }
    if user.get(in_libc).is_some_and(|caller| caller != "_start") {
        user.drain(..in_libc.saturating_sub(1));
    }
    let has_user_frames = user.iter().any(|name| name != "[cut short]");
    Side { thread: printable(thread).into(), functions: if has_user_frames { user } else { kernel }, marker }
}

/// The samples of a derived recording that pass the session's filter, and all wakers, in time order.
pub fn named(mut session: Session, policy: Policy) -> Result<Vec<Named>, Error> {
    let (engine, filter) = (Engine::new(policy), session.take_filter());
    let add = |(resolver, found): &mut (ferf_session::stack::Resolver, Vec<Named>), item: &Item| {
        let (sample, is_waker) = (item.sample()?, item.event_index() == Some(1));
        if is_waker || filter.passes(item)? {
            let side = side(item.task.comm, resolver.stack(&item.sampled(&sample)), engine.tables());
            let (tid, time) = (item.task.tid, sample.stamp.time);
            found.push(Named { tid, time, nanoseconds: sample.period, link: sample.addr, is_waker, side });
        }
        Ok(())
    };
    let folded = session.fold(|| (engine.resolver(), Vec::new()), add);
    let mut all = Vec::from_iter(folded.states.into_iter().flat_map(|state| state.1));
    all.sort_by_key(|named| (named.time, named.tid, named.link, named.is_waker));
    folded.result.map(|()| all)
}

/// The longest first.
pub fn pairs(samples: Vec<Named>) -> Vec<Pair> {
    let (wakers, waits): (Vec<_>, Vec<_>) = samples.into_iter().partition(|named| named.is_waker);
    let mut wakers = BTreeMap::from_iter(wakers.into_iter().map(|named| (named.link, named.side)));
    let mut sums = BTreeMap::<(Side, Side), u64>::new();
    for wait in waits {
        if let Some(waker) = wakers.remove(&wait.link) {
            *sums.entry((wait.side, waker)).or_default() += wait.nanoseconds;
        }
    }
    let mut pairs = Vec::from_iter(sums.into_iter().map(|((waiter, waker), nanoseconds)| Pair {
        waiter,
        waker,
        nanoseconds,
    }));
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.nanoseconds));
    pairs
}

impl Side {
    /// As one line, with at most `frames` functions.
    pub fn text(&self, frames: usize) -> String {
        let more = if self.functions.len() > frames { " < ..." } else { "" };
        match (self.marker.and_then(|name| Marker::named(name.as_bytes())), self.functions.is_empty()) {
            (Some(source), _) if !source.is_wait() => source.name().to_owned(),
            (_, true) => format!("{} (no stack)", self.thread),
            _ => format!(
                "{}: {}{more}",
                self.thread,
                self.functions[..frames.min(self.functions.len())].join(" < ")
            ),
        }
    }
}
