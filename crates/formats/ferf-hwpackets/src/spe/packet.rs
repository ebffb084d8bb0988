//! Packets: a header of one or two bytes, and a little-endian payload whose size the header gives.

/// The indices of address packets.
pub mod address {
    pub const INSTRUCTION: u8 = 0;
    pub const BRANCH_TARGET: u8 = 1;
    pub const DATA_VIRTUAL: u8 = 2;
    pub const DATA_PHYSICAL: u8 = 3;
    pub const PREVIOUS_BRANCH_TARGET: u8 = 4;
}

/// The indices of counter packets. Each counts cycles.
pub mod counter {
    pub const TOTAL_LATENCY: u8 = 0;
}

/// A run of padding counts as packets of at most this many bytes.
const LONGEST_PADDING: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packet {
    /// Zeros, or the alignment packet of the first drafts.
    Padding,
    End,
    Timestamp(u64),
    /// The payload's top byte holds the security state, the exception level or a tag.
    Address {
        index: u8,
        payload: u64,
    },
    Counter {
        index: u8,
        count: u16,
    },
    /// `CONTEXTIDR_EL1` with index 0, `CONTEXTIDR_EL2` with 1.
    Context {
        index: u8,
        id: u32,
    },
    Operation(super::Operation),
    /// See [`event`](super::event).
    Events(u64),
    /// Each core gives it its own meaning.
    DataSource(u64),
}

impl Packet {
    /// The packet at `at` in a buffer, and its length. `None` if the header is unknown or the packet is cut off.
    #[inline(always)]
    pub fn parse(buffer: &[u8], at: usize) -> Option<(Packet, usize)> {
        let (&header, rest) = buffer.get(at..)?.split_first()?;
        let (index, one, two, four, eight) = (
            header & 7,
            || rest.first().copied(),
            || rest.first_chunk().copied().map(u16::from_le_bytes),
            || rest.first_chunk().copied().map(u32::from_le_bytes),
            || rest.first_chunk().copied().map(u64::from_le_bytes),
        );
        let sized =
            |value: u64| if header & 1 == 0 { Packet::Events(value) } else { Packet::DataSource(value) };
        Some(match header {
            0x00 => padding(buffer, at, 1),
            0x01 => (Packet::End, 1),
            0x20..=0x23 => extended(buffer, at)?,
            0x42 | 0x43 => (sized(one()?.into()), 2),
            0x48..=0x4b => (Packet::Operation(super::Operation { class: header & 3, subclass: one()? }), 2),
            0x52 | 0x53 => (sized(two()?.into()), 3),
            0x62 | 0x63 => (sized(four()?.into()), 5),
            0x64..=0x67 => (Packet::Context { index: header & 3, id: four()? }, 5),
            0x71 => (Packet::Timestamp(eight()?), 9),
            0x72 | 0x73 => (sized(eight()?), 9),
            0x98..=0x9f => (Packet::Counter { index, count: two()? }, 3),
            0xb0..=0xb7 => (Packet::Address { index, payload: eight()? }, 9),
            _ => return None,
        })
    }
}

#[inline]
fn padding(buffer: &[u8], at: usize, least: usize) -> (Packet, usize) {
    let zeros = buffer[at..].iter().take(LONGEST_PADDING).skip(least).take_while(|&&byte| byte == 0);
    (Packet::Padding, least + zeros.count())
}

/// The first byte gives two more bits of an index, or else the alignment to skip to.
#[cold]
fn extended(buffer: &[u8], at: usize) -> Option<(Packet, usize)> {
    let (&[first, second], rest) = buffer[at..].split_first_chunk()?;
    let index = (first & 3) << 3 | second & 7;
    match second {
        0x00 => Some(2usize << (first & 3))
            .filter(|&alignment| alignment <= buffer.len() - at)
            .map(|alignment| padding(buffer, at, alignment - at % alignment)),
        0x98..=0x9f => Some((Packet::Counter { index, count: u16::from_le_bytes(*rest.first_chunk()?) }, 4)),
        0xb0..=0xb7 => {
            Some((Packet::Address { index, payload: u64::from_le_bytes(*rest.first_chunk()?) }, 10))
        }
        _ => None,
    }
}
