//! Writes records as chapter "Statistical Profiling Extension Sample Record Specification" of the Arm
//! architecture manual lays them out.

/// Bits of the Events packet.
pub mod event {
    pub const RETIRED: u64 = 1 << 1;
    pub const L1_ACCESS: u64 = 1 << 2;
    pub const L1_REFILL: u64 = 1 << 3;
    pub const TLB_ACCESS: u64 = 1 << 4;
    pub const TLB_WALK: u64 = 1 << 5;
    pub const NOT_TAKEN: u64 = 1 << 6;
    pub const MISPREDICTED: u64 = 1 << 7;
    pub const LLC_ACCESS: u64 = 1 << 8;
    pub const LLC_MISS: u64 = 1 << 9;
    pub const REMOTE: u64 = 1 << 10;
}

/// The classes of the Operation Type packet.
pub mod class {
    pub const OTHER: u8 = 0;
    pub const LOAD_STORE: u8 = 1;
    pub const BRANCH: u8 = 2;
}

/// One sampled instruction. A field that is `None` has no packet.
#[derive(Debug, Clone, Copy, Default)]
pub struct Operation {
    pub pc: u64,
    pub context: Option<u32>,
    pub class: u8,
    /// For a load or store, bit 0 means a store.
    pub subclass: u8,
    pub events: u64,
    pub latency: u16,
    pub address: Option<u64>,
    pub physical_address: Option<u64>,
    pub source: Option<u16>,
    pub target: Option<u64>,
    pub previous_target: Option<u64>,
    pub timestamp: Option<u64>,
}

impl Operation {
    /// Appends its record.
    pub fn encode(&self, out: &mut Vec<u8>) {
        const NON_SECURE: u64 = 1 << 63;
        // The top byte of a code address gives way to the security state and the exception level.
        let code = |address: u64| address << 8 >> 8 | NON_SECURE | (address >> 63) << 62;
        let events = match self.events {
            ..0x1_0000 => 0x52,
            0x1_0000..0x1_0000_0000 => 0x62,
            _ => 0x72,
        };
        let packets = [
            (0xb0, Some(code(self.pc))),
            (0x65, self.context.map(u64::from)),
            (0x99, Some((self.latency / 4).into())),
            (0x98, Some(self.latency.into())),
            (events, Some(self.events)),
            (0x48 | self.class, Some(self.subclass.into())),
            (0xb2, self.address),
            (0x9a, self.address.map(|_| 1)),
            (0xb3, self.physical_address.map(|address| address | NON_SECURE)),
            (0x53, self.source.map(u64::from)),
            (0xb1, self.target.map(code)),
            (0xb4, self.previous_target.map(code)),
            (0x71, self.timestamp),
        ];
        for (header, payload) in packets {
            if let Some(payload) = payload {
                out.push(header);
                out.extend(&payload.to_le_bytes()[..1 << (header >> 4 & 3)]);
            }
        }
        out.extend(self.timestamp.is_none().then_some(0x01));
    }
}
