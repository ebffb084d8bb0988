//! `perf_event_attr`: what an event counts and what its samples hold (see `perf_event_open(2)`).

use crate::bytes::Cursor;
use crate::{Endian, Malformed};

/// Defines a bit for each name, counting from bit 0, and the table of names.
macro_rules! bits {
    ($($name:ident)*) => {
        /// The name of each bit, from bit 0 up.
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        bits!(@from 0; $($name)*);
    };
    (@from $bit:expr; $name:ident $($rest:ident)*) => {
        #[doc = concat!("The kernel's `", stringify!($name), "` bit.")]
        pub const $name: u64 = 1 << $bit;
        bits!(@from $bit + 1; $($rest)*);
    };
    (@from $bit:expr;) => {};
}

/// Values of [`Attr::kind`]. Higher ones name a PMU of the recording machine.
pub mod event_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
    /// Samples that a trace decoder made up.
    pub const SYNTHESIZED: u32 = 1 << 31;
}

/// Values of [`Attr::config`] for software events that are treated specially.
pub mod software {
    pub const CPU_CLOCK: u64 = 0;
    pub const TASK_CLOCK: u64 = 1;
    pub const PAGE_FAULTS: u64 = 2;
    pub const MINOR_FAULTS: u64 = 5;
    pub const MAJOR_FAULTS: u64 = 6;
    pub const DUMMY: u64 = 9;
    pub const BPF_OUTPUT: u64 = 10;
}

/// Bits of [`Attr::sample_type`].
pub mod sample_type {
    bits!(IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER
        WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE
        WEIGHT_STRUCT);
}

/// Bits of [`Attr::read_format`].
pub mod read_format {
    bits!(TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST);
}

/// Bits of [`Attr::branch_sample_type`].
pub mod branch_type {
    bits!(USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP CALL
        NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS);
}

/// Bits of [`Attr::flags`]. The two `PRECISE_IP` bits are one number: see [`Attr::precise_ip`].
pub mod flag {
    bits!(DISABLED INHERIT PINNED EXCLUSIVE EXCLUDE_USER EXCLUDE_KERNEL EXCLUDE_HV EXCLUDE_IDLE MMAP COMM
        FREQ INHERIT_STAT ENABLE_ON_EXEC TASK WATERMARK PRECISE_IP_LOW PRECISE_IP_HIGH MMAP_DATA
        SAMPLE_ID_ALL EXCLUDE_HOST EXCLUDE_GUEST EXCLUDE_CALLCHAIN_KERNEL EXCLUDE_CALLCHAIN_USER MMAP2
        COMM_EXEC USE_CLOCKID CONTEXT_SWITCH WRITE_BACKWARD NAMESPACES KSYMBOL BPF_EVENT AUX_OUTPUT CGROUP
        TEXT_POKE BUILD_ID INHERIT_THREAD REMOVE_ON_EXEC SIGTRAP DEFER_CALLCHAIN DEFER_OUTPUT);
}

/// An event's attributes. Fields that the producer's version lacked are zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attr {
    /// The kernel's `type`: see [`event_type`].
    pub kind: u32,
    /// The structure's size in bytes, as the producer stated it.
    pub size: u32,
    pub config: u64,
    /// A frequency in Hz when [`flag::FREQ`] is set.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    /// See [`flag`].
    pub flags: u64,
    /// Bytes when [`flag::WATERMARK`] is set.
    pub wakeup_events: u32,
    pub bp_type: u32,
    /// Also a breakpoint's address.
    pub config1: u64,
    /// Also a breakpoint's length.
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    /// From bit 0: start paused, pause, resume.
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
    /// Whether register dumps are followed by vector registers.
    pub sample_simd_regs_enabled: u16,
}

impl Attr {
    /// The size of the first version, which a stated size of 0 stands for.
    pub const FIRST_SIZE: usize = 64;
    const KNOWN_SIZE: usize = 176;

    /// Reads the attributes that start `bytes`, of any version, and returns how many bytes they took.
    pub fn parse(bytes: &[u8], endian: Endian) -> Result<(Attr, usize), Malformed> {
        let mut head = Cursor::new(bytes, endian);
        let (kind, size) = (head.u32()?, head.u32()?);
        let length = if size == 0 { Attr::FIRST_SIZE } else { size as usize };
        if !(Attr::FIRST_SIZE..=bytes.len()).contains(&length) {
            let room = bytes.len();
            return Err(Malformed::new(format_args!("attributes claim {size} bytes in a space of {room}")));
        }
        let mut padded = [0; Attr::KNOWN_SIZE];
        let known = length.min(padded.len());
        padded[..known].copy_from_slice(&bytes[..known]);

        let mut c = Cursor::new(&padded[8..], endian);
        let attr = Attr {
            kind,
            size,
            config: c.u64()?,
            sample_period: c.u64()?,
            sample_type: c.u64()?,
            read_format: c.u64()?,
            flags: u64::from_le_bytes(bit_fields(c.array()?, endian)),
            wakeup_events: c.u32()?,
            bp_type: c.u32()?,
            config1: c.u64()?,
            config2: c.u64()?,
            branch_sample_type: c.u64()?,
            sample_regs_user: c.u64()?,
            sample_stack_user: c.u32()?,
            clockid: c.i32()?,
            sample_regs_intr: c.u64()?,
            aux_watermark: c.u32()?,
            sample_max_stack: (c.u16()?, c.u16()?).0,
            aux_sample_size: c.u32()?,
            aux_action: u32::from_le_bytes(bit_fields(c.array()?, endian)),
            sig_data: c.u64()?,
            config3: c.u64()?,
            config4: c.u64()?,
            sample_simd_regs_enabled: c.u16()?,
        };
        Ok((attr, length))
    }

    /// Whether any of these [`flag`] bits is set.
    #[inline]
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Whether samples hold any of these [`sample_type`] fields.
    #[inline]
    pub fn samples(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// The skid constraint, from 0 (any) to 3 (none).
    pub fn precise_ip(&self) -> u8 {
        (self.flags / flag::PRECISE_IP_LOW) as u8 & 3
    }

    /// The given [`software`] event, with these [`flag`]s and all else zero.
    pub fn software(config: u64, flags: u64) -> Attr {
        Attr { kind: event_type::SOFTWARE, config, flags, ..Attr::default() }
    }

    /// Whether this is the given [`software`] event.
    #[inline]
    pub fn is_software(&self, config: u64) -> bool {
        self.kind == event_type::SOFTWARE && self.config == config
    }

    /// Sampling every branch, as Intel's branch trace store does, gives lines of `from => to`.
    /// perf tests the config as a mask, so branch misses and a few more events count too.
    #[inline]
    pub fn samples_every_branch(&self) -> bool {
        const BRANCHES: u64 = 4;
        self.kind == event_type::HARDWARE && self.config & BRANCHES != 0 && self.sample_period == 1
    }

    /// Whether a symbol may cover the data address of this event's samples.
    pub fn names_its_addr(&self) -> bool {
        self.samples_every_branch() || self.is_page_fault()
    }

    pub fn is_page_fault(&self) -> bool {
        use software::{MAJOR_FAULTS, MINOR_FAULTS, PAGE_FAULTS};
        self.kind == event_type::SOFTWARE && matches!(self.config, PAGE_FAULTS | MINOR_FAULTS | MAJOR_FAULTS)
    }

    /// `name` with the modifiers that stand for its flags. Within each set of exclusions, what remains is named, unless
    /// nothing is excluded.
    pub fn with_modifiers(&self, name: &str) -> String {
        let remaining = |set: &[(u64, char)]| -> String {
            let any = set.iter().any(|&(exclusion, _)| self.has(exclusion));
            set.iter().filter(|level| any && !self.has(level.0)).map(|&(_, letter)| letter).collect()
        };
        let levels =
            remaining(&[(flag::EXCLUDE_KERNEL, 'k'), (flag::EXCLUDE_USER, 'u'), (flag::EXCLUDE_HV, 'h')]);
        let machines = remaining(&[(flag::EXCLUDE_HOST, 'H'), (flag::EXCLUDE_GUEST, 'G')]);
        let modifiers = levels + &"p".repeat(self.precise_ip().into()) + &machines;
        if modifiers.is_empty() { name.to_owned() } else { format!("{name}:{modifiers}") }
    }

    /// Whether its periods are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.is_software(software::CPU_CLOCK) || self.is_software(software::TASK_CLOCK)
    }

    /// The nanoseconds of CPU time that a sample stands for. Only a clock, or a counter that is sampled at a
    /// frequency, has them.
    pub fn interval(&self) -> Option<u64> {
        let is_counter =
            !matches!(self.kind, event_type::SOFTWARE | event_type::TRACEPOINT | event_type::BREAKPOINT);
        let nanoseconds = match self.has(flag::FREQ) {
            true if self.is_clock() || is_counter => 1_000_000_000u64.checked_div(self.sample_period)?,
            false if self.is_clock() => self.sample_period,
            _ => return None,
        };
        Some(nanoseconds).filter(|&nanoseconds| nanoseconds != 0)
    }

    /// Whether branch stacks hold the user's call stack (`--call-graph lbr`).
    pub fn has_branch_call_stack(&self) -> bool {
        self.branch_sample_type & branch_type::CALL_STACK != 0
    }
}

/// Big-endian compilers fill bit fields from the top bit of each byte, little-endian from the bottom.
pub(crate) fn bit_fields<const N: usize>(bytes: [u8; N], endian: Endian) -> [u8; N] {
    match endian {
        Endian::Little => bytes,
        Endian::Big => bytes.map(u8::reverse_bits),
    }
}
