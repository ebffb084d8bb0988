//! `-D` for Arm SPE: the description of the trace, and each packet.

use ferf_data::feature::id;
use ferf_hwpackets::spe::{Access, Class, Link, Operation, Packet, Vector, address};
use ferf_session::{Item, SpeInfo};

use ferf_text::{Hex, Put, put};

/// The events by their bits. Each core may give its own meaning to the others.
const EVENTS: [&str; 26] = [
    "EXCEPTION-GEN",
    "RETIRED",
    "L1D-ACCESS",
    "L1D-REFILL",
    "TLB-ACCESS",
    "TLB-REFILL",
    "NOT-TAKEN",
    "MISPRED",
    "LLC-ACCESS",
    "LLC-REFILL",
    "REMOTE-ACCESS",
    "ALIGNMENT",
    "",
    "",
    "",
    "",
    "TXN",
    "SVE-PARTIAL-PRED",
    "SVE-EMPTY-PRED",
    "L2D-ACCESS",
    "L2D-MISS",
    "HITM",
    "LFB",
    "SNOOPED",
    "STREAMING-SVE",
    "SMCU",
];

pub fn put_info(out: &mut Vec<u8>, words: &[u64]) {
    let Ok(info) = SpeInfo::parse(words) else { return };
    let names: &[&str] = match info.is_first_version() {
        true => &["PMU Type", "Per CPU mmaps"],
        false => &["Header version", "Header size", "PMU type v2", "CPU number"],
    };
    for (name, &value) in names.iter().zip(info.header) {
        put!(out, "  {name:19}:{}\n", value as i64);
    }
    let names = ["Magic", "CPU #", "Num of params", "MIDR", "PMU Type", "Min Interval", "Event Filter"];
    for (name, &value) in info.cpus.iter().flat_map(|cpu| names.iter().zip(*cpu)) {
        match *name {
            "Magic" | "MIDR" | "Event Filter" => put!(out, "    {name:17}:{value:#x}\n"),
            _ => put!(out, "    {name:17}:{}\n", value as i64),
        }
    }
}

pub fn put_packets(out: &mut Vec<u8>, item: &Item, words: &[u64], cpu: i32) {
    let (bytes, cpuid) = (item.trace_data(), item.header().features.text(id::CPUID));
    let midr = SpeInfo::parse(words).map_or(0, |info| info.core(cpu, cpuid).midr);
    put!(out, ".\n. ... ARM SPE data: size {} bytes\n", Hex(bytes.len() as u64));
    let mut at = 0;
    while at < bytes.len() {
        let parsed = Packet::parse(bytes, at);
        let length = parsed.map_or(1, |(_, length)| length);
        put!(out, ".  {at:08x}: ");
        bytes[at..at + length].iter().for_each(|byte| put!(out, " {byte:02x}"));
        out.put_spaces(3 * 16usize.saturating_sub(length) + 1);
        match parsed {
            Some((packet, _)) => put_packet(out, packet, midr),
            None => out.put(b"Bad packet!"),
        }
        out.push(b'\n');
        at += length;
    }
}

fn put_packet(out: &mut Vec<u8>, packet: Packet, midr: u64) {
    match packet {
        Packet::Padding => out.put(b"PAD"),
        Packet::End => out.put(b"END"),
        Packet::Timestamp(ticks) => put!(out, "TS {}", ticks as i64),
        Packet::DataSource(source) => put!(out, "DATA-SOURCE {}", source as i64),
        Packet::Context { index, id } => put!(out, "CONTEXT {id:#x} el{}", index + 1),
        Packet::Counter { index, count } => {
            put!(out, "LAT {count} {}", ["TOT", "ISSUE", "XLAT"].get(usize::from(index)).unwrap_or(&""))
        }
        Packet::Address { index, payload } => put_address(out, index, payload),
        Packet::Events(events) => put_events(out, events, midr),
        Packet::Operation(operation) => put_operation(out, operation),
    }
}

fn put_address(out: &mut Vec<u8>, index: u8, payload: u64) {
    let (address, top) = (payload << 8 >> 8, payload >> 56);
    let mut put_code = |name| put!(out, "{name} {address:#x} el{} ns={}", top >> 5 & 3, top >> 7);
    match index {
        address::INSTRUCTION => put_code("PC"),
        address::BRANCH_TARGET => put_code("TGT"),
        address::PREVIOUS_BRANCH_TARGET => put_code("PBT"),
        address::DATA_VIRTUAL => put!(out, "VA {payload:#x}"),
        address::DATA_PHYSICAL => {
            put!(out, "PA {address:#x} ns={} ch={} pat={:x}", top >> 7, top >> 6 & 1, top & 15)
        }
        _ => put!(out, "ADDR {payload:#x} ({index})"),
    }
}

fn put_events(out: &mut Vec<u8>, events: u64, midr: u64) {
    const NEOVERSE_N1: u64 = 0x410f_d0c0;
    const LATE_PREFETCH: usize = 12;
    let mut unnamed = Vec::new();
    out.put(b"EV");
    for bit in (0..64).filter(|bit| events >> bit & 1 == 1) {
        match EVENTS.get(bit).filter(|name| !name.is_empty()) {
            Some(name) => put!(out, " {name}"),
            None => unnamed.push(bit),
        }
    }
    if midr & 0xff0f_fff0 == NEOVERSE_N1 && unnamed.first() == Some(&LATE_PREFETCH) {
        unnamed.remove(0);
        out.put(b" LATE-PREFETCH");
    }
    for (count, bit) in unnamed.iter().enumerate() {
        put!(out, "{}{bit}", if count == 0 { " IMPDEF:" } else { "," });
    }
}

/// Each word whose flag is set, after a space.
fn put_words(out: &mut Vec<u8>, words: &[(bool, &str)]) {
    words.iter().filter(|word| word.0).for_each(|(_, word)| put!(out, " {word}"));
}

fn put_operation(out: &mut Vec<u8>, operation: Operation) {
    match operation.class() {
        Class::Other { is_simd, is_floating, is_conditional } => {
            out.put(b"OTHER");
            let kind = if is_conditional { "COND-SELECT" } else { "INSN-OTHER" };
            put_words(out, &[(is_simd, "ASE"), (is_floating, "FP"), (true, kind)]);
        }
        Class::Sve { vector: Vector { bits, is_predicated }, is_floating } => {
            put!(out, "SVE-OTHER EVLEN {bits}");
            put_words(out, &[(is_floating, "FP"), (is_predicated, "PRED")]);
        }
        Class::Sme { tile_bits, is_floating } => {
            put!(out, "SME-OTHER ETS {tile_bits}");
            put_words(out, &[(is_floating, "FP")]);
        }
        Class::Memory { is_store, access } => {
            out.put(if is_store { b"ST" } else { b"LD" });
            put_access(out, access);
        }
        Class::Branch { is_conditional, is_indirect, is_guarded, link } => {
            out.put(b"B");
            put_words(out, &[(is_conditional, "COND"), (is_indirect, "IND"), (is_guarded, "GCS")]);
            let links = [(Link::Call, "CR-BL"), (Link::Return, "CR-RET"), (Link::Neither, "CR-NON-BL-RET")];
            put_words(out, &links.map(|(named, word)| (link == named, word)));
        }
        Class::Reserved => put!(out, "OP-TYPE {:#x} ({})", operation.subclass, operation.class),
    }
}

fn put_access(out: &mut Vec<u8>, access: Access) {
    match access {
        Access::GeneralRegisters => out.put(b" GP-REG"),
        Access::SimdRegisters => out.put(b" SIMD-FP"),
        Access::UnspecifiedRegisters => out.put(b" UNSPEC-REG"),
        Access::SystemRegister => out.put(b" NV-SYSREG"),
        Access::AllocationTag => out.put(b" MTE-TAG"),
        Access::MemoryCopy => out.put(b" MEMCPY"),
        Access::MemorySet => out.put(b" MEMSET"),
        Access::Extended { is_atomic, is_exclusive, is_ordered } => {
            put_words(out, &[(is_atomic, "AT"), (is_exclusive, "EXCL"), (is_ordered, "AR")])
        }
        Access::Scalable { vector, is_scattered } => {
            put!(out, " SVE-SME-REG EVLEN {}", vector.bits);
            put_words(out, &[(vector.is_predicated, "PRED"), (is_scattered, "SG")]);
        }
        Access::GuardedControlStack { is_common } => put_words(out, &[(true, "GCS"), (is_common, "COMM")]),
        Access::Reserved => {}
    }
}
