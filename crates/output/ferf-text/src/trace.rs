//! How perf words what a hardware trace shows: the kind of a branch, and the places where decoding failed.

use ferf_data::sideband::TraceError;
use ferf_session::Traced;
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

/// Instructions per cycle, where the trace tells the cycles.
pub fn put_ipc(out: &mut Vec<u8>, &Traced { instructions, cycles, .. }: &Traced) {
    if cycles != 0 && instructions != 0 {
        let hundredths = (instructions.wrapping_mul(100) / cycles) as u32;
        put!(out, " \t IPC: {}.{:02} ({instructions}/{cycles}) ", hundredths / 100, hundredths % 100);
    }
}

/// `-F synth`: the raw data of an event that Intel PT's decoder made. `kind` is the event's config.
pub fn put_event(out: &mut Vec<u8>, kind: u64, raw: &[u8]) {
    const WIDTH: usize = 34;
    let Some((&head, words)) = raw.split_first_chunk() else { return };
    let words: Vec<u64> = words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let (head, start) = (u32::from_le_bytes(head), out.len());
    match (kind, words.as_slice()) {
        (0, &[payload, ..]) => {
            let bytes = payload.to_le_bytes();
            let text = &bytes[..8 - payload.leading_zeros() as usize / 8];
            put!(out, " IP: {} payload: {} ", head & 1, Hex(payload));
            out.put(if text.iter().all(|byte| (b' '..=b'~').contains(byte)) { text } else { b"" });
            out.push(b' ');
        }
        (1, &[payload, ..]) => {
            put!(out, " hints: {} extensions: {} ", Hex(payload & 0xff), Hex(payload >> 32 & 3))
        }
        (2, &[payload, ..]) => {
            put!(
                out,
                " hw: {} cstate: {} sub-cstate: {} ",
                payload >> 7 & 1,
                payload >> 12 & 15,
                payload >> 8 & 15
            )
        }
        (3, _) => put!(out, " IP: {} ", head & 1),
        (4, &[payload, ..]) => {
            let (deepest, last, reason) = (payload & 15, payload >> 4 & 15, Hex(payload >> 8 & 15));
            put!(out, " deepest cstate: {deepest} last cstate: {last} wake reason: {reason} ");
        }
        (5, &[kilohertz, ..]) => {
            let (ratio, nominal) = (head & 0xff, head >> 16 & 0xff);
            put!(out, " cbr: {ratio:2} freq: {:4} MHz ", (kilohertz as u32).wrapping_add(500) / 1000);
            if let Some(thousandths) = (1000 * ratio).checked_div(nominal) {
                put!(out, "({:3}%) ", (thousandths + 5) / 10);
            }
        }
        (6, &[offset, ..]) => put!(out, " psb offs: {}", Hex(offset)),
        (7, data) => put_control_flow_event(out, head, data),
        (8, _) => {
            put!(
                out,
                " IFLAG: {}->{} {} branch",
                !head & 1,
                head & 1,
                if head & 2 != 0 { "via" } else { "non" }
            )
        }
        _ => return,
    }
    out.put_spaces((start + WIDTH).saturating_sub(out.len()));
}

fn put_control_flow_event(out: &mut Vec<u8>, head: u32, data: &[u64]) {
    const KINDS: [&str; 14] = [
        "0",
        "INTR",
        "IRET",
        "SMI",
        "RSM",
        "SIPI",
        "INIT",
        "VMENTRY",
        "VMEXIT",
        "VMEXIT_INTR",
        "SHUTDOWN",
        "11",
        "UINTR",
        "UIRET",
    ];
    let kind = KINDS.get(head as usize & 31).map_or_else(|| (head & 31).to_string(), |&name| name.to_owned());
    put!(out, " cfe: {kind} IP: {} vector: {}", head >> 7 & 1, head >> 8 & 0xff);
    for &[kind, payload] in data.as_chunks().0 {
        match ["PFA", "VMXQ", "VMXR"].get(kind as usize & 63) {
            Some(name) => put!(out, " {name}: {}", Hex(payload)),
            None => put!(out, " EVD_{}: {}", kind & 63, Hex(payload)),
        }
    }
}
