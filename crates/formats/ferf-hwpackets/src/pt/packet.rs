//! The packets of a trace, as the manual's section "Packet Definitions" lays them out.

/// The bytes of a PSB. No other packets can spell them, so decoding can start there.
pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

/// The outcomes of up to 47 branches, the oldest in the top bit, with a 1 after the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcomes(u64);

impl Default for Outcomes {
    fn default() -> Outcomes {
        Outcomes::NONE
    }
}

impl Outcomes {
    pub const NONE: Outcomes = Outcomes(1 << 63);

    /// In a packet the extra 1 comes before the first.
    #[inline(always)]
    pub(super) fn unpack(payload: u64) -> Outcomes {
        let both_ends = payload.max(1) << 1 | 1;
        Outcomes(both_ends << both_ends.leading_zeros() << 1)
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self == Outcomes::NONE
    }

    pub fn len(self) -> u32 {
        63 - self.0.trailing_zeros()
    }

    /// Whether the oldest was taken. There must be one.
    #[inline(always)]
    pub(super) fn peek(self) -> bool {
        self.0 >> 63 == 1
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> bool {
        let is_taken = self.peek();
        self.0 <<= 1;
        is_taken
    }

    /// At most six of them, as the top seven bits.
    #[inline(always)]
    pub(super) fn oldest_six(self) -> u8 {
        (self.0 >> 57) as u8 | u8::from(self.0 << 7 != 0)
    }

    pub(super) fn from_oldest_six(bits: u8) -> Outcomes {
        Outcomes(u64::from(bits) << 57)
    }

    /// There must be so many.
    #[inline(always)]
    pub(super) fn skip(&mut self, count: u8) {
        self.0 <<= count;
    }

    /// Whether each was taken, the oldest first.
    pub fn iter(mut self) -> impl Iterator<Item = bool> {
        std::iter::from_fn(move || (!self.is_empty()).then(|| self.pop()))
    }
}

/// An address with the upper bytes left out that it shares with the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    /// The manual's `IPBytes`.
    form: u8,
    /// The bytes that are there.
    pub bits: u64,
}

impl Address {
    const SIGN_EXTENDED: u8 = 3;
    const WHOLE: u8 = 6;
    /// By form.
    const SIZES: [u8; 8] = [0, 2, 4, 6, 6, 0, 8, 0];

    /// Reads what follows the first byte of a packet. The address is `None` where it is suppressed.
    #[inline(always)]
    pub(super) fn parse(bytes: &[u8]) -> Option<(Option<Address>, usize)> {
        match bytes.first()? >> 5 {
            0 => Some((None, 1)),
            5 | 7 => None,
            form => {
                let size = usize::from(Address::SIZES[usize::from(form)]);
                Some((Some(Address { form, bits: number(bytes, 1, size)? }), 1 + size))
            }
        }
    }

    #[inline(always)]
    pub(super) fn after(self, last: u64) -> u64 {
        match self.form {
            Address::SIGN_EXTENDED => ((self.bits << 16) as i64 >> 16) as u64,
            Address::WHOLE => self.bits,
            form => last & u64::MAX << (8 * Address::SIZES[usize::from(form & 7)]) | self.bits,
        }
    }
}

/// One packet. Where `has_ip` is set, a FUP follows that belongs to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packet {
    Pad,
    Tnt(Outcomes),
    Tip(Option<Address>),
    /// TIP.PGE
    Enable(Option<Address>),
    /// TIP.PGD
    Disable(Option<Address>),
    Fup(Option<Address>),
    /// Bit 0 is set within a guest; the rest is CR3.
    Pip(u64),
    ModeExec {
        bits: u8,
        allows_interrupts: bool,
    },
    ModeTsx {
        is_within: bool,
        is_abort: bool,
    },
    TraceStop,
    /// The core-to-bus ratio is the low byte.
    Cbr(u16),
    Tsc(u64),
    Mtc(u8),
    Tma {
        /// The low bits of the CTC.
        crystal: u16,
        fast_counter: u16,
    },
    Cyc(u64),
    Vmcs(u64),
    Overflow,
    Psb,
    PsbEnd,
    Mnt(u64),
    Ptwrite {
        payload: u64,
        has_ip: bool,
    },
    ExStop {
        has_ip: bool,
    },
    Mwait(u64),
    Pwre(u64),
    Pwrx(u64),
    Bbp {
        kind: u8,
        item_size: u8,
    },
    Bip {
        id: u8,
        value: u64,
    },
    Bep {
        has_ip: bool,
    },
    Cfe {
        kind: u8,
        vector: u8,
        has_ip: bool,
    },
    Evd {
        kind: u8,
        payload: u64,
    },
}

/// A little-endian number of `size` bytes, from 1 to 8.
#[inline(always)]
fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    match bytes.get(at..)?.first_chunk() {
        Some(word) => Some(u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * size)),
        None => Some(bytes.get(at..at + size)?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))),
    }
}

/// Reads packets in order. Within a block of items, the first byte of a TNT means a BIP instead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Parser {
    /// 0 outside a block.
    item_size: u8,
}

impl Parser {
    /// The packet that starts `bytes` and its length; `None` if it is invalid or cut short.
    #[inline(always)]
    pub fn parse(&mut self, bytes: &[u8]) -> Option<(Packet, usize)> {
        use Packet::*;
        let first = *bytes.first()?;
        if self.item_size != 0 && first & 7 == 4 {
            let size = usize::from(self.item_size);
            return Some((Bip { id: first >> 3, value: number(bytes, 1, size)? }, 1 + size));
        }
        let (packet, length) = parse(first, bytes)?;
        match packet {
            Bbp { item_size, .. } => self.item_size = item_size,
            Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Fup(_) | Mnt(_) => {}
            ExStop { .. } | Pwre(_) | Pwrx(_) => {}
            _ => self.item_size = 0,
        }
        Some((packet, length))
    }

    pub(super) fn is_in_block(self) -> bool {
        self.item_size != 0
    }
}

/// In bytes. A PSB+ holds at most one each of a few short packets, so a longer one is damaged.
pub(super) const LONGEST_PSB_PLUS: usize = 256;

/// What the packets from a PSB to its PSBEND say of the place where the trace stands.
#[derive(Default)]
pub(super) struct PsbPlus {
    pub tsc: Option<u64>,
    /// `None` if tracing is off.
    pub ip: Option<u64>,
}

impl PsbPlus {
    /// `None` unless `bytes` start with a whole PSB+. An OVF ends one too.
    pub fn parse(bytes: &[u8]) -> Option<PsbPlus> {
        let mut rest = bytes[..bytes.len().min(LONGEST_PSB_PLUS)].strip_prefix(&PSB)?;
        let mut found = PsbPlus::default();
        loop {
            let (packet, length) = Parser::default().parse(rest)?;
            match packet {
                Packet::Tsc(tsc) => found.tsc = Some(tsc),
                Packet::Fup(address) => found.ip = address.map(|address| address.after(0)),
                Packet::PsbEnd | Packet::Overflow => return Some(found),
                _ => {}
            }
            rest = &rest[length..];
        }
    }
}

#[inline(always)]
fn parse(first: u8, bytes: &[u8]) -> Option<(Packet, usize)> {
    use Packet::*;
    let with_address =
        |make: fn(Option<Address>) -> Packet| Address::parse(bytes).map(|(ip, n)| (make(ip), n));
    match first {
        0 => Some((Pad, 1)),
        2 => extended(bytes),
        _ if first & 1 == 0 => Some((Tnt(Outcomes::unpack(u64::from(first >> 1))), 1)),
        _ if first & 2 != 0 => cyc(bytes).map(|(count, length)| (Cyc(count), length)),
        0x19 => Some((Tsc(number(bytes, 1, 7)?), 8)),
        0x59 => Some((Mtc(*bytes.get(1)?), 2)),
        0x99 => Some((mode(*bytes.get(1)?)?, 2)),
        _ => match first & 0x1f {
            0x0d => with_address(Tip),
            0x11 => with_address(Enable),
            0x01 => with_address(Disable),
            0x1d => with_address(Fup),
            _ => None,
        },
    }
}

/// The count and the length of the CYC that starts `bytes`.
#[inline(always)]
pub(super) fn cyc(bytes: &[u8]) -> Option<(u64, usize)> {
    let (mut count, mut goes_on, mut length) = (u64::from(bytes[0] >> 3), bytes[0] & 4 != 0, 1);
    while goes_on {
        let byte = *bytes.get(length).filter(|_| length < 10)?;
        count |= u64::from(byte >> 1) << (7 * length - 2);
        (goes_on, length) = (byte & 1 == 1, length + 1);
    }
    Some((count, length))
}

fn mode(byte: u8) -> Option<Packet> {
    match (byte >> 5, byte & 3) {
        (_, 3) => None,
        (0, width) => Some(Packet::ModeExec {
            bits: [16, 64, 32][usize::from(width)],
            allows_interrupts: byte & 4 != 0,
        }),
        (1, state) => Some(Packet::ModeTsx { is_within: state == 1, is_abort: state == 2 }),
        _ => None,
    }
}

fn extended(bytes: &[u8]) -> Option<(Packet, usize)> {
    use Packet::*;
    let second = *bytes.get(1)?;
    let (has_ip, third) = (second & 0x80 != 0, bytes.get(2).copied());
    let sized = |size: usize, make: &dyn Fn(u64) -> Packet| Some((make(number(bytes, 2, size)?), 2 + size));
    match second {
        0x82 => bytes.starts_with(&PSB).then_some((Psb, PSB.len())),
        0x23 => Some((PsbEnd, 2)),
        0xa3 => sized(6, &|payload| Tnt(Outcomes::unpack(payload))),
        0x43 => sized(6, &Pip),
        0x83 => Some((TraceStop, 2)),
        0x03 => sized(2, &|payload| Cbr(payload as u16)),
        0x73 => {
            sized(5, &|payload| Tma { crystal: payload as u16, fast_counter: (payload >> 24) as u16 & 0x1ff })
        }
        0xc8 => sized(5, &Vmcs),
        0xf3 => Some((Overflow, 2)),
        0xc3 if third? == 0x88 => Some((Mnt(number(bytes, 3, 8)?), 11)),
        0x12 | 0x92 => sized(4, &|payload| Ptwrite { payload, has_ip }),
        0x32 | 0xb2 => sized(8, &|payload| Ptwrite { payload, has_ip }),
        0x62 | 0xe2 => Some((ExStop { has_ip }, 2)),
        0xc2 => sized(8, &Mwait),
        0x22 => sized(2, &Pwre),
        0xa2 => sized(5, &Pwrx),
        0x63 => Some((Bbp { kind: third? & 0x1f, item_size: if third? & 0x80 != 0 { 4 } else { 8 } }, 3)),
        0x33 | 0xb3 => Some((Bep { has_ip }, 2)),
        0x13 => Some((Cfe { kind: third? & 0x1f, vector: *bytes.get(3)?, has_ip: third? & 0x80 != 0 }, 4)),
        0x53 => Some((Evd { kind: third? & 0x3f, payload: number(bytes, 3, 8)? }, 11)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn one(bytes: &[u8]) -> Packet {
        let (packet, length) = Parser::default().parse(bytes).unwrap();
        assert_eq!(length, bytes.len());
        packet
    }

    /// "Taken/Not-taken (TNT) Packet"
    #[test]
    fn outcomes_follow_the_stop_bit_oldest_first() {
        let outcomes = |bytes: &[u8]| match one(bytes) {
            Packet::Tnt(outcomes) => {
                outcomes.iter().map(|is_taken| if is_taken { 'T' } else { 'N' }).collect()
            }
            _ => String::new(),
        };
        assert_eq!(outcomes(&[0b0000_0110]), "T");
        assert_eq!(outcomes(&[0b1011_0000]), "NTTNNN");
        assert_eq!(outcomes(&[2, 0xa3, 1, 0, 0, 0, 0, 0xc0]), format!("T{}T", "N".repeat(45)));
    }

    /// "IP Compression"
    #[test]
    fn an_address_keeps_the_upper_bytes_of_the_last() {
        let target = |bytes: &[u8]| match one(bytes) {
            Packet::Tip(address) => address.map(|address| address.after(0x1111_2222_3333_4444)),
            _ => unreachable!(),
        };
        assert_eq!(target(&[0x0d]), None);
        assert_eq!(target(&[0x2d, 1, 2]), Some(0x1111_2222_3333_0201));
        assert_eq!(target(&[0x4d, 1, 2, 3, 4]), Some(0x1111_2222_0403_0201));
        assert_eq!(target(&[0x6d, 1, 2, 3, 4, 5, 0x86]), Some(0xffff_8605_0403_0201));
        assert_eq!(target(&[0x8d, 1, 2, 3, 4, 5, 0x86]), Some(0x1111_8605_0403_0201));
        assert_eq!(target(&[0xcd, 1, 2, 3, 4, 5, 6, 7, 8]), Some(0x0807_0605_0403_0201));
    }

    /// "Cycle Count (CYC) Packet"
    #[test]
    fn a_cycle_count_grows_by_seven_bits_a_byte() {
        assert_eq!(one(&[0xfb]), Packet::Cyc(31));
        assert_eq!(one(&[0x0f, 0x03, 0x02]), Packet::Cyc(1 + (1 << 5) + (1 << 12)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_packet_is_read_from_exactly_its_own_bytes(is_extended: bool, rest: [u8; 16]) {
            let bytes = [&[2][..usize::from(is_extended)], &rest].concat();
            if let Some((packet, length)) = Parser::default().parse(&bytes) {
                prop_assert_eq!(one(&bytes[..length]), packet);
                prop_assert_eq!(Parser::default().parse(&bytes[..length - 1]), None);
            }
        }
    }
}
