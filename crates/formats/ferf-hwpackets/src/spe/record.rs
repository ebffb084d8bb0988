//! From packets to records, past any damage.

use super::{Operation, Packet, address, counter};

/// The top byte of an address packet's payload is no part of the address.
const TOP_BYTE: u64 = 0xff << 56;
/// In a damaged record, a timestamp this far from the last is taken for debris: minutes, at any counter's speed.
const LONGEST_LEAP: u64 = 1 << 38;

/// One sampled operation. What it has no packet for is 0 or `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Record {
    pub pc: u64,
    pub branch_target: u64,
    pub previous_branch_target: u64,
    pub virtual_address: u64,
    pub physical_address: u64,
    /// See [`event`](super::event).
    pub events: u64,
    pub timestamp: u64,
    /// Linux keeps the thread's id there.
    pub context: Option<u32>,
    pub operation: Option<Operation>,
    /// Cycles from dispatch to completion.
    pub latency: u16,
    pub data_source: u16,
}

/// What could not be decoded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Damage {
    /// Each is a byte at which no packet starts.
    pub bad_packets: u64,
    /// Those that a buffer's end cut off, or that lost their instruction's address.
    pub lost_records: u64,
}

/// A place between two records of a buffer.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reader {
    at: usize,
    last_timestamp: u64,
    pub damage: Damage,
}

impl Reader {
    /// The next record of `buffer`, which must be the same in every call. A bad packet costs only itself.
    #[inline]
    pub fn next(&mut self, buffer: &[u8]) -> Option<Record> {
        let (mut record, mut at) = (Record::default(), self.at);
        let (mut has_pc, mut is_damaged) = (false, false);
        let timestamp = loop {
            let Some((packet, length)) = Packet::parse(buffer, at) else {
                if at >= buffer.len() {
                    self.damage.lost_records += u64::from(record != Record::default());
                    self.at = at;
                    return None;
                }
                self.damage.bad_packets += 1;
                (at, is_damaged) = (at + 1, true);
                continue;
            };
            match packet {
                // The record has lost its end, and this begins the next.
                Packet::Address { index: address::INSTRUCTION, .. } if has_pc => {
                    self.damage.bad_packets += u64::from(!is_damaged);
                    break self.last_timestamp;
                }
                Packet::Address { index, payload } => match index {
                    address::INSTRUCTION => (record.pc, has_pc) = (code_address(payload), true),
                    address::BRANCH_TARGET => record.branch_target = code_address(payload),
                    address::PREVIOUS_BRANCH_TARGET => record.previous_branch_target = code_address(payload),
                    address::DATA_VIRTUAL => record.virtual_address = data_address(payload),
                    address::DATA_PHYSICAL => record.physical_address = payload & !TOP_BYTE,
                    _ => {}
                },
                Packet::Counter { index: counter::TOTAL_LATENCY, count } => record.latency = count,
                Packet::Context { id, .. } => record.context = Some(id),
                Packet::Operation(operation) => record.operation = Some(operation),
                Packet::Events(events) => record.events = events,
                Packet::DataSource(source) => record.data_source = source as u16,
                Packet::Padding | Packet::Counter { .. } => {}
                Packet::End | Packet::Timestamp(_) if is_damaged && !has_pc => {
                    self.damage.lost_records += u64::from(record.operation.is_some());
                    record = Record::default();
                }
                Packet::End | Packet::Timestamp(_) => {
                    at += length;
                    let stated = if let Packet::Timestamp(ticks) = packet { ticks } else { 0 };
                    let is_debris =
                        is_damaged && (stated == 0 || stated.abs_diff(self.last_timestamp) > LONGEST_LEAP);
                    break if is_debris { self.last_timestamp } else { stated };
                }
            }
            at += length;
        };
        (self.at, self.last_timestamp) = (at, timestamp);
        Some(Record { timestamp, ..record })
    }
}

/// The kernel runs in the non-secure state at EL1 or EL2, in the upper half of the address space.
#[inline]
fn code_address(payload: u64) -> u64 {
    if matches!(payload >> 61, 0b101 | 0b110) { payload | TOP_BYTE } else { payload & !TOP_BYTE }
}

/// The top byte is a tag. The four bits below it are set only in the kernel's addresses.
#[inline]
fn data_address(payload: u64) -> u64 {
    if payload >> 52 & 0xf == 0xf { payload | TOP_BYTE } else { payload & !TOP_BYTE }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packets(pc: u64, time: u64) -> Vec<Vec<u8>> {
        let long = |header: u8, payload: u64| [&[header][..], &payload.to_le_bytes()].concat();
        vec![
            long(0xb0, pc),
            vec![0x49, 0x01],
            vec![0x98, 7, 1],
            long(0xb2, 0x5af0_0000_0000_1234),
            long(0x71, time),
        ]
    }

    fn read(buffer: &[u8]) -> (Vec<Record>, Damage) {
        let mut reader = Reader::default();
        (std::iter::from_fn(|| reader.next(buffer)).collect(), reader.damage)
    }

    #[test]
    fn a_store_by_the_kernel_has_whole_addresses() {
        let expected = Record {
            pc: 0xffff_8000_0000_0010,
            virtual_address: 0xfff0_0000_0000_1234,
            operation: Some(Operation { class: 1, subclass: 1 }),
            latency: 263,
            timestamp: 99,
            ..Record::default()
        };
        assert_eq!(read(&packets(0xc0ff_8000_0000_0010, 99).concat()), (vec![expected], Damage::default()));
    }

    #[test]
    fn a_record_without_its_end_does_not_spoil_the_next() {
        let buffer = [&packets(1, 10)[..], &packets(2, 20)[..4], &packets(3, 30)].concat().concat();
        let (records, damage) = read(&buffer);
        assert_eq!(
            Vec::from_iter(records.iter().map(|one| (one.pc, one.timestamp))),
            [(1, 10), (2, 10), (3, 30)]
        );
        assert_eq!(damage, Damage { bad_packets: 1, lost_records: 0 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn bad_packets_cost_only_themselves(places in prop::collection::vec(0..50usize, 0..9)) {
            let mut all = Vec::from_iter((1..=10).flat_map(|number| packets(number, 100 * number)));
            let (whole, _) = read(&all.concat());
            places.iter().for_each(|&place| all[place].insert(0, 0xff));
            prop_assert_eq!(read(&all.concat()), (whole, Damage { bad_packets: places.len() as u64, lost_records: 0 }));
        }

        #[test]
        fn the_reader_recovers_from_any_debris(debris in prop::collection::vec(any::<u8>(), 0..60)) {
            let good = Vec::from_iter((1..=4).flat_map(|number| packets(number, 100 * number))).concat();
            let (records, _) = read(&[debris, good.clone()].concat());
            prop_assert!(records.ends_with(&read(&good).0[2..]));
        }
    }
}
