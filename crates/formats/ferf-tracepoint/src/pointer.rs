//! The kernel's extensions of `%p` (Documentation/core-api/printk-formats.rst), as far as perf
//! knows them. Any other prints the address, followed by its letters.

use crate::expr::Expr;
use crate::printf::eat;
use crate::program::Context;
use crate::text;

const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pointer {
    Address,
    Function { offset: bool },
    Mac { separator: &'static [u8], reversed: bool },
    Ipv4(Ip),
    Ipv6(Ip),
    Socket(Ip),
    Uuid { little_endian: bool, upper: bool },
    Buffer { separator: &'static [u8] },
}

/// How to write an internet address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ip {
    /// `%pi`: every digit, and no colons.
    contiguous: bool,
    compressed: bool,
    port: bool,
    /// The letter that gives an IPv4 address's byte order.
    order: Option<u8>,
}

impl Pointer {
    /// Takes the letters that follow `%p`.
    pub fn parse(format: &mut &[u8]) -> Pointer {
        match eat(format, b"fsFSmMiIUh") {
            Some(b'f' | b's') => Pointer::Function { offset: false },
            Some(b'F' | b'S') => Pointer::Function { offset: true },
            Some(letter @ (b'm' | b'M')) => {
                let variant = eat(format, b"FR");
                let separator: &[u8] = match (letter, variant) {
                    (b'm', _) => b"",
                    (_, Some(b'F')) => b"-",
                    _ => b":",
                };
                Pointer::Mac { separator, reversed: variant == Some(b'R') }
            }
            Some(letter @ (b'i' | b'I')) => {
                let Some(family) = eat(format, b"46S") else { return Pointer::Address };
                let mut ip = Ip { contiguous: letter == b'i', compressed: false, port: false, order: None };
                while family == b'S'
                    && let Some(part) = eat(format, b"pfs")
                {
                    ip.port |= part == b'p';
                }
                ip.order = (family != b'6').then(|| eat(format, b"hnlb")).flatten();
                ip.compressed = family != b'4' && eat(format, b"c").is_some() && !ip.contiguous;
                match family {
                    b'4' => Pointer::Ipv4(ip),
                    b'6' => Pointer::Ipv6(ip),
                    _ => Pointer::Socket(ip),
                }
            }
            Some(b'U') => {
                let variant = eat(format, b"bBlL").unwrap_or(b'b');
                Pointer::Uuid { little_endian: b"lL".contains(&variant), upper: variant.is_ascii_uppercase() }
            }
            Some(_) => Pointer::Buffer {
                separator: match eat(format, b"CDN") {
                    Some(b'C') => b":",
                    Some(b'D') => b"-",
                    Some(_) => b"",
                    None => b" ",
                },
            },
            None => Pointer::Address,
        }
    }

    /// `length` is the number of bytes that `%*ph` prints.
    pub fn render(self, argument: &Expr, length: usize, context: &Context, out: &mut Vec<u8>) {
        let raw = context.raw;
        let big_endian = || argument.slot().is_some_and(|slot| slot.machine.big_endian);
        match self {
            Pointer::Address => match argument.number(raw) {
                0 => out.extend_from_slice(b"(nil)"),
                address => text::prefixed_hex(address, out),
            },
            Pointer::Function { offset } => function(argument.number(raw), offset, context, out),
            Pointer::Mac { separator, reversed } => match argument.bytes(raw) {
                bytes if bytes.len() != 6 => out.extend_from_slice(b"INVALIDMAC"),
                bytes if reversed => text::hex_bytes(bytes.iter().rev(), separator, out),
                bytes => text::hex_bytes(bytes, separator, out),
            },
            Pointer::Ipv4(ip) => ip.version_4(argument.bytes(raw), big_endian(), out),
            Pointer::Ipv6(ip) => ip.version_6(argument.bytes(raw), out),
            Pointer::Socket(ip) => ip.socket(argument.bytes(raw), big_endian(), out),
            Pointer::Uuid { little_endian, upper } => uuid(argument.bytes(raw), little_endian, upper, out),
            Pointer::Buffer { separator } => {
                text::hex_bytes(argument.bytes(raw).iter().take(length), separator, out);
            }
        }
    }
}

fn function(address: u64, with_offset: bool, context: &Context, out: &mut Vec<u8>) {
    let Some((name, start)) = context.kernel.function_at(address) else {
        return text::prefixed_hex(address, out);
    };
    out.extend_from_slice(name);
    if with_offset {
        out.push(b'+');
        text::prefixed_hex(address.wrapping_sub(start), out);
    }
}

fn uuid(bytes: &[u8], little_endian: bool, upper: bool, out: &mut Vec<u8>) {
    let Ok(mut bytes) = <[u8; 16]>::try_from(bytes) else { return out.extend_from_slice(b"INVALIDUUID") };
    let start = out.len();
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        if group.start > 0 {
            out.push(b'-');
        }
        if little_endian && group.start < 8 {
            bytes[group.clone()].reverse();
        }
        text::hex_bytes(&bytes[group], b"", out);
    }
    if upper {
        out[start..].make_ascii_uppercase();
    }
}

impl Ip {
    fn version_4(self, bytes: &[u8], big_endian: bool, out: &mut Vec<u8>) {
        let Ok(mut bytes) = <[u8; 4]>::try_from(bytes) else { return out.extend_from_slice(b"INVALIDIPv4") };
        if self.order == Some(b'l') || (self.order == Some(b'h') && !big_endian) {
            bytes.reverse();
        }
        for byte in bytes {
            if self.contiguous {
                text::repeat(b'0', usize::from(byte < 100) + usize::from(byte < 10), out);
            }
            text::decimal(byte.into(), out);
            out.push(b'.');
        }
        out.pop();
    }

    fn version_6(self, bytes: &[u8], out: &mut Vec<u8>) {
        if bytes.len() != 16 {
            out.extend_from_slice(b"INVALIDIPv6");
        } else if self.compressed {
            self.compressed_version_6(bytes, out);
        } else {
            for (index, group) in bytes.chunks(2).enumerate() {
                if index > 0 && !self.contiguous {
                    out.push(b':');
                }
                text::hex_bytes(group, b"", out);
            }
        }
    }

    /// RFC 5952, with a dotted tail for IPv4-mapped and ISATAP addresses.
    fn compressed_version_6(self, bytes: &[u8], out: &mut Vec<u8>) {
        let groups: [u16; 8] =
            std::array::from_fn(|at| u16::from_be_bytes([bytes[2 * at], bytes[2 * at + 1]]));
        let dotted = matches!(groups, [0, 0, 0, 0, 0, 0xffff, ..] | [_, _, _, _, 0 | 0x200, 0x5efe, ..]);
        let groups = &groups[..if dotted { 6 } else { 8 }];
        let zeros_from = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
        let gap =
            (0..groups.len()).rev().map(|start| start..start + zeros_from(start)).max_by_key(|run| run.len());
        let gap = gap.filter(|run| run.len() > 1).unwrap_or_default();

        for (index, &group) in groups.iter().enumerate() {
            if !gap.contains(&index) {
                if index != 0 && index != gap.end {
                    out.push(b':');
                }
                text::hex(group.into(), out);
            } else if index == gap.start {
                out.extend_from_slice(b"::");
            }
        }
        if dotted {
            out.push(b':');
            Ip { order: None, ..self }.version_4(&bytes[12..], false, out);
        }
    }

    /// A `sockaddr_in` or `sockaddr_in6`. Other families print nothing.
    fn socket(self, bytes: &[u8], big_endian: bool, out: &mut Vec<u8>) {
        let family = crate::Machine { big_endian, long_size: 0 }.integer(bytes.get(..2).unwrap_or_default());
        match family {
            Some(AF_INET) if bytes.len() < 16 => return out.extend_from_slice(b"INVALIDIPv4"),
            Some(AF_INET6) if bytes.len() < 28 => return out.extend_from_slice(b"INVALIDIPv6"),
            Some(AF_INET) => self.version_4(&bytes[4..8], big_endian, out),
            Some(AF_INET6) => {
                out.extend(self.port.then_some(b'['));
                self.version_6(&bytes[8..24], out);
                out.extend(self.port.then_some(b']'));
            }
            _ => return,
        }
        if self.port {
            out.push(b':');
            text::decimal(u16::from_be_bytes([bytes[2], bytes[3]]).into(), out);
        }
    }
}
