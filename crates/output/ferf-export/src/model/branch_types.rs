//! The kinds of branch that a hardware trace tells apart.

use ferf_hwsamples::branch_flag::*;

use crate::row::BranchType;

const KINDS: [(u32, &str); 16] = [
    (0, "no branch"),
    (BRANCH | CALL, "call"),
    (BRANCH | RETURN, "return"),
    (BRANCH | CONDITIONAL, "conditional jump"),
    (BRANCH, "unconditional jump"),
    (BRANCH | CALL | INTERRUPT, "software interrupt"),
    (BRANCH | RETURN | INTERRUPT, "return from interrupt"),
    (BRANCH | CALL | SYSTEM, "system call"),
    (BRANCH | RETURN | SYSTEM, "return from system call"),
    (BRANCH | ASYNC, "asynchronous branch"),
    (BRANCH | CALL | ASYNC | INTERRUPT, "hardware interrupt"),
    (BRANCH | ABORT, "transaction abort"),
    (BRANCH | TRACE_BEGIN, "trace begin"),
    (BRANCH | TRACE_END, "trace end"),
    (BRANCH | CALL | VM_ENTRY, "vm entry"),
    (BRANCH | CALL | VM_EXIT, "vm exit"),
];

/// Each kind alone, and then at either end of a trace.
pub(super) fn all() -> impl Iterator<Item = BranchType<'static>> {
    let alone = KINDS.into_iter().map(|(id, name)| (id, name.to_owned()));
    let at_ends = KINDS.into_iter().filter(|&(id, _)| id & !(TRACE_BEGIN | TRACE_END) != BRANCH).flat_map(
        |(id, name)| {
            [
                (id | TRACE_BEGIN, format!("trace begin / {name}")),
                (id | TRACE_END, format!("{name} / trace end")),
            ]
        },
    );
    alone.chain(at_ends).map(|(id, name)| BranchType { id: id as i32, name: name.into_bytes().into() })
}
