//! Each thread's open calls and latest branches, as the trace shows them.

use std::collections::VecDeque;

use ferf_data::context;
use ferf_hwtrace::pt::KERNEL_START;
use foldhash::HashMap;

use crate::branch_flag::*;

struct Call {
    returns_to: u64,
    /// Its callee is not traced, so it is over when tracing begins again.
    leaves_trace: bool,
}

#[derive(Default)]
pub struct Stack {
    calls: Vec<Call>,
    /// Source, target and flags, the newest first.
    branches: VecDeque<[u64; 3]>,
    stretch: u32,
}

fn context_of(address: u64) -> u64 {
    if address >= KERNEL_START { context::KERNEL } else { context::USER }
}

impl Stack {
    /// Nothing is known to be open after a gap.
    #[inline(always)]
    pub fn enter(&mut self, stretch: u32) {
        if std::mem::replace(&mut self.stretch, stretch) != stretch {
            self.calls.clear();
            self.branches.clear();
        }
    }

    #[inline(always)]
    pub fn follow(&mut self, flags: u32, from: u64, to: u64, length: u8) {
        let returns_to = from.wrapping_add(length.into());
        if flags & CALL != 0 {
            if to != 0 && to != returns_to {
                self.calls.push(Call { returns_to, leaves_trace: flags & TRACE_END != 0 });
            }
        } else if flags & TRACE_BEGIN != 0 {
            self.unwind_to(to);
            while self.calls.pop_if(|call| call.leaves_trace).is_some() {}
        } else if flags & RETURN != 0 && from != 0 {
            self.unwind_to(to);
        }
    }

    /// After a `longjmp` or an exception, a return closes more than one call. One that matches none closes none.
    #[inline(always)]
    fn unwind_to(&mut self, address: u64) {
        if let Some(depth) = self.calls.iter().rposition(|call| call.returns_to == address) {
            self.calls.truncate(depth);
        }
    }

    #[inline]
    pub fn remember(&mut self, flags: u32, from: u64, to: u64, count: usize) {
        let bits = u64::from(flags & IN_TRANSACTION != 0) << 2 | u64::from(flags & ABORT != 0) << 3;
        self.branches.truncate(count - 1);
        self.branches.push_front([from, to, bits]);
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.calls.len()
    }

    fn callers(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().rev().map(|call| call.returns_to)
    }

    /// A call chain of `ip` and its callers, with `size` entries after the first marker.
    pub fn chain(&self, ip: u64, size: usize, chain: &mut Vec<u64>) {
        fill_chain([ip].into_iter().chain(self.callers()), size, chain);
    }

    /// The same for a recorded sample, by whose time the trace has gone on into the interrupt that took it.
    pub fn chain_before_interrupt(&self, ip: u64, size: usize, chain: &mut Vec<u64>) {
        fill_chain(self.callers().skip_while(|&caller| caller >= KERNEL_START && caller != ip), size, chain);
        if chain.is_empty() {
            chain.extend([context_of(ip), ip]);
        }
    }

    pub fn branches(&self) -> impl Iterator<Item = [u64; 3]> {
        self.branches.iter().copied()
    }

    /// The branches before the interrupt that took a recorded sample at `ip`.
    pub fn branches_before_interrupt(&self, ip: u64) -> impl Iterator<Item = [u64; 3]> {
        let mut next_source = None;
        self.branches().skip_while(move |&[from, to, _]| {
            let leads_to_ip = next_source.replace(from).is_some_and(|next| (to..=next).contains(&ip));
            !((1..KERNEL_START).contains(&to) || (ip >= KERNEL_START && (leads_to_ip || from < KERNEL_START)))
        })
    }
}

fn fill_chain(addresses: impl Iterator<Item = u64>, size: usize, chain: &mut Vec<u64>) {
    let mut context = 0;
    chain.clear();
    for address in addresses {
        let is_new = std::mem::replace(&mut context, context_of(address)) != context;
        if chain.len() + usize::from(is_new) > size {
            break;
        }
        chain.extend(is_new.then_some(context).into_iter().chain([address]));
    }
}

/// The stacks of all threads. The idle thread has one for each CPU.
#[derive(Default)]
pub struct Stacks {
    pub all: Vec<Stack>,
    indexes: HashMap<(i32, i32), usize>,
}

impl Stacks {
    pub fn index_of(&mut self, tid: i32, cpu: i32) -> usize {
        *self.indexes.entry((tid, if tid == 0 { cpu.max(0) } else { 0 })).or_insert_with(|| {
            self.all.push(Stack::default());
            self.all.len() - 1
        })
    }

    /// A new thread has taken this tid.
    pub fn forget(&mut self, tid: i32) {
        if let Some(&index) = self.indexes.get(&(tid, 0)) {
            self.all[index] = Stack::default();
        }
    }
}
