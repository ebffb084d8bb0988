//! `-D` for Intel PT: how the trace was set up, and its packets.

use ferf_data::sideband::TraceInfo;
use ferf_hwpackets::pt::packet::{Address, Packet, Parser};
use ferf_session::PtInfo;

use ferf_text::{Hex, Put, padded_hex, put};

pub fn put_info(out: &mut Vec<u8>, info: &TraceInfo) {
    /// The label of each word, and whether it is a mask.
    const WORDS: [(&str, bool); 17] = [
        ("PMU Type", false),
        ("Time Shift", false),
        ("Time Multiplier", false),
        ("Time Zero", false),
        ("Cap Time Zero", false),
        ("TSC bit", true),
        ("NoRETComp bit", true),
        ("Have sched_switch", false),
        ("Snapshot mode", false),
        ("Per-cpu maps", false),
        ("MTC bit", true),
        ("MTC freq bits", true),
        ("TSC:CTC numerator", false),
        ("TSC:CTC denominator", false),
        ("CYC bit", true),
        ("Max non-turbo ratio", false),
        ("Filter string len.", false),
    ];
    let Ok(parsed) = PtInfo::parse(info) else { return };
    for (&(label, is_mask), &word) in WORDS.iter().zip(&info.words) {
        if is_mask { put!(out, "  {label:20}{}\n", Hex(word)) } else { put!(out, "  {label:20}{word}\n") }
    }
    if info.words.len() >= WORDS.len() {
        out.put(&[b"  Filter string       ", &parsed.filters[..], b"\n"].concat());
    }
    if let Some(traces_events) = parsed.traces_events {
        put!(out, "  Cap Event Trace     {}\n", u8::from(traces_events));
    }
}

pub fn put_packets(out: &mut Vec<u8>, trace: &[u8]) {
    /// A short packet shares its line with the padding after it.
    const WITH_PADDING: usize = 8;
    put!(out, ". ... Intel Processor Trace data: size {} bytes\n", trace.len());
    let (mut parser, mut at) = (Parser::default(), 0);
    while at < trace.len() {
        let found = parser.parse(&trace[at..]);
        let length = found.map_or(1, |(_, length)| {
            let padding = trace[at + length..].iter().take(WITH_PADDING.saturating_sub(length));
            length + padding.take_while(|&&byte| byte == 0).count()
        });
        put!(out, ".  {at:08x}: ");
        for &byte in &trace[at..at + length] {
            let [.., high, low] = padded_hex(0x100 | u64::from(byte));
            out.put(&[b' ', high, low]);
        }
        out.put_spaces(3 * (16 - length) + 1);
        match found {
            Some((packet, _)) => put_packet(out, packet),
            None => out.put(b"Bad packet!"),
        }
        out.push(b'\n');
        at += length;
    }
}

fn put_packet(out: &mut Vec<u8>, packet: Packet) {
    let with_address = |out: &mut Vec<u8>, name: &str, address: Option<Address>| match address {
        Some(address) => put!(out, "{name} {:#x}", address.bits),
        None => put!(out, "{name} no ip"),
    };
    let bit = u8::from;
    match packet {
        Packet::Pad => out.put(b"PAD"),
        Packet::Psb => out.put(b"PSB"),
        Packet::PsbEnd => out.put(b"PSBEND"),
        Packet::TraceStop => out.put(b"TraceSTOP"),
        Packet::Overflow => out.put(b"OVF"),
        Packet::Tnt(outcomes) => {
            out.put(b"TNT ");
            out.extend(outcomes.iter().map(|is_taken| if is_taken { b'T' } else { b'N' }));
            put!(out, " ({})", outcomes.len());
        }
        Packet::Tip(address) => with_address(out, "TIP", address),
        Packet::Enable(address) => with_address(out, "TIP.PGE", address),
        Packet::Disable(address) => with_address(out, "TIP.PGD", address),
        Packet::Fup(address) => with_address(out, "FUP", address),
        Packet::Cyc(cycles) => put!(out, "CYC {cycles:#x}"),
        Packet::Vmcs(address) => put!(out, "VMCS {address:#x}"),
        Packet::Mtc(time) => put!(out, "MTC {time:#x}"),
        Packet::Mnt(payload) => put!(out, "MNT {payload:#x}"),
        Packet::Cbr(payload) => put!(out, "CBR {payload:#x}"),
        Packet::Tsc(time) => put!(out, "TSC {time:#x}"),
        Packet::Tma { crystal, fast_counter } => put!(out, "TMA CTC {crystal:#x} FC {fast_counter:#x}"),
        Packet::ModeExec { bits, allows_interrupts } => {
            put!(out, "MODE.Exec IF:{} {bits}", bit(allows_interrupts))
        }
        Packet::ModeTsx { is_within, is_abort } => {
            put!(out, "MODE.TSX TXAbort:{} InTX:{}", bit(is_abort), bit(is_within))
        }
        Packet::Pip(payload) => put!(out, "PIP {:#x} (NR={})", payload >> 1, payload & 1),
        Packet::Ptwrite { payload, has_ip } => put!(out, "PTWRITE {payload:#x} IP:{}", bit(has_ip)),
        Packet::ExStop { has_ip } => put!(out, "EXSTOP IP:{}", bit(has_ip)),
        Packet::Bep { has_ip } => put!(out, "BEP IP:{}", bit(has_ip)),
        Packet::Mwait(payload) => {
            put!(out, "MWAIT {payload:#x} Hints {:#x} Extensions {:#x}", payload & 0xff, payload >> 32 & 3)
        }
        Packet::Pwre(payload) => {
            let (hardware, state, substate) = (payload >> 7 & 1, payload >> 12 & 15, payload >> 8 & 15);
            put!(out, "PWRE {payload:#x} HW:{hardware} CState:{state} Sub-CState:{substate}");
        }
        Packet::Pwrx(payload) => {
            let (last, deepest, reason) = (payload >> 4 & 15, payload & 15, payload >> 8 & 15);
            put!(
                out,
                "PWRX {payload:#x} Last CState:{last} Deepest CState:{deepest} Wake Reason {reason:#x}"
            );
        }
        Packet::Bbp { kind, item_size } => put!(out, "BBP SZ {item_size}-byte Type {kind:#x}"),
        Packet::Bip { id, value } => put!(out, "BIP ID {id:#04x} Value {value:#x}"),
        Packet::Cfe { kind, vector, has_ip } => {
            put!(out, "CFE IP:{} Type {kind:#04x} Vector {vector:#x}", bit(has_ip))
        }
        Packet::Evd { kind, payload } => put!(out, "EVD Type {kind:#04x} Payload {payload:#x}"),
    }
}
