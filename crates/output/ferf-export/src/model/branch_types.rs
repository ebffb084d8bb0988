//! The kinds of branch that a hardware trace tells apart.

use crate::row::BranchType;

const BRANCH: i32 = 1;
const CALL: i32 = BRANCH | 1 << 1;
const RETURN: i32 = BRANCH | 1 << 2;
const CONDITIONAL: i32 = 1 << 3;
const SYSTEM_CALL: i32 = 1 << 4;
const ASYNCHRONOUS: i32 = 1 << 5;
const INTERRUPT: i32 = 1 << 6;
const ABORT: i32 = 1 << 7;
const BEGIN: i32 = 1 << 8;
const END: i32 = 1 << 9;
const VM_ENTRY: i32 = 1 << 11;
const VM_EXIT: i32 = 1 << 12;

const KINDS: [(i32, &str); 16] = [
    (0, "no branch"),
    (CALL, "call"),
    (RETURN, "return"),
    (BRANCH | CONDITIONAL, "conditional jump"),
    (BRANCH, "unconditional jump"),
    (CALL | INTERRUPT, "software interrupt"),
    (RETURN | INTERRUPT, "return from interrupt"),
    (CALL | SYSTEM_CALL, "system call"),
    (RETURN | SYSTEM_CALL, "return from system call"),
    (BRANCH | ASYNCHRONOUS, "asynchronous branch"),
    (CALL | ASYNCHRONOUS | INTERRUPT, "hardware interrupt"),
    (BRANCH | ABORT, "transaction abort"),
    (BRANCH | BEGIN, "trace begin"),
    (BRANCH | END, "trace end"),
    (CALL | VM_ENTRY, "vm entry"),
    (CALL | VM_EXIT, "vm exit"),
];

/// Each kind alone, and then at either end of a trace.
pub(super) fn all() -> impl Iterator<Item = BranchType<'static>> {
    let alone = KINDS.into_iter().map(|(id, name)| (id, name.to_owned()));
    let at_ends =
        KINDS.into_iter().filter(|&(id, _)| id & !(BEGIN | END) != BRANCH).flat_map(|(id, name)| {
            [(id | BEGIN, format!("trace begin / {name}")), (id | END, format!("{name} / trace end"))]
        });
    alone.chain(at_ends).map(|(id, name)| BranchType { id, name: name.into_bytes().into() })
}
