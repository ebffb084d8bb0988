//! How perf words what a hardware trace shows: the kind of a branch, and the places where decoding failed.

use ferf_data::sideband::TraceError;
use ferf_session::branch_flag::*;

use super::clock::put_seconds;
use super::{Hex, Put, put};

const FLAGS_WIDTH: usize = 21;

pub fn put_error(out: &mut Vec<u8>, error: &TraceError) {
    let TraceError { kind, code, cpu, pid, tid, ip, time, message } = *error;
    put!(out, " {} error type {kind} time ", if kind == 1 { "instruction trace" } else { "unknown AUX" });
    if time == 0 {
        out.push(b'0');
    } else {
        put_seconds(out, time, 0, true);
    }
    put!(out, " cpu {cpu} pid {pid} tid {tid} ip {} code {code}: ", Hex(ip));
    out.put(message);
    out.push(b'\n');
}

fn kind_of_branch(flags: u32) -> &'static str {
    const NAMES: [(u32, &str); 13] = [
        (0, "jmp"),
        (CONDITIONAL, "jcc"),
        (CALL, "call"),
        (RETURN, "return"),
        (CALL | SYSTEM, "syscall"),
        (RETURN | SYSTEM, "sysret"),
        (CALL | INTERRUPT, "int"),
        (CALL | INTERRUPT | ASYNC, "hw int"),
        (RETURN | INTERRUPT, "iret"),
        (ASYNC, "async"),
        (ABORT, "tx abrt"),
        (CALL | VM_ENTRY, "vmentry"),
        (CALL | VM_EXIT, "vmexit"),
    ];
    NAMES.iter().find(|(bits, _)| bits | BRANCH == flags).map_or("", |&(_, name)| name)
}

/// What `-F flags` says of a sample, unpadded.
pub fn flags_in_words(flags: u32) -> String {
    const STATE: u32 = IN_TRANSACTION | INTERRUPTS_OFF | INTERRUPTS_TOGGLED;
    let has = |bits: u32| flags & bits != 0;
    let edge = [(TRACE_BEGIN, "tr strt "), (TRACE_END, "tr end  ")].into_iter().find(|&(bit, _)| has(bit));
    let kind = kind_of_branch(flags & !(STATE | TRACE_BEGIN | TRACE_END | MISPREDICTED | NOT_TAKEN));
    let outcome = match (has(MISPREDICTED), has(NOT_TAKEN)) {
        (true, true) => "/miss,not_taken/",
        (true, false) => "/miss/",
        (false, true) => "/not_taken/",
        (false, false) => "",
    };
    let edge = edge.map_or("", |(_, name)| name);
    let words = [edge, kind, outcome].concat();
    if has(STATE) {
        // perf has brackets for the state but loses the letters in them, and counts only the last word.
        let last = if outcome.is_empty() { if kind.is_empty() { edge } else { kind } } else { "/" };
        let width = if words.len() + 2 < FLAGS_WIDTH { FLAGS_WIDTH - last.len() } else { 3 };
        return format!("{words}{:>width$}", "()");
    }
    if words.is_empty() { flags_in_letters(flags) } else { words }
}

/// One letter for each bit that is set.
pub fn flags_in_letters(flags: u32) -> String {
    let letters = "bcrosyiABExghDtmn".chars().chain(std::iter::repeat('?'));
    letters.zip(0..32).filter(|(_, bit)| flags >> bit & 1 == 1).map(|(letter, _)| letter).collect()
}

/// The `flags` column. A trace has few different values, so their texts are kept.
#[derive(Default)]
pub struct FlagsColumn(foldhash::HashMap<u32, Vec<u8>>);

impl FlagsColumn {
    #[inline]
    pub fn put(&mut self, out: &mut Vec<u8>, flags: u32) {
        let text = || format!("  {:FLAGS_WIDTH$} ", flags_in_words(flags)).into_bytes();
        out.put(self.0.entry(flags).or_insert_with(text));
    }
}
