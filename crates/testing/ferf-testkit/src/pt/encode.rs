//! Writes the packets that a core would, after the chapter "Intel Processor Trace" of Intel's manual.

use super::{Kind, Plan, Timing};

/// The TSC runs at this many times 100 MHz, and so many times as fast as the crystal clock.
pub const NOMINAL_RATIO: u64 = 24;
pub const TICKS_PER_CRYSTAL: u64 = 100;

/// One core's packet generator.
pub struct Core {
    pub bytes: Vec<u8>,
    /// The TSC, and how many [`Core::ratio`]ths of a tick have passed since.
    pub time: u64,
    fraction: u64,
    pub is_enabled: bool,
    pub in_transaction: bool,
    pub allows_interrupts: bool,
    pub plan: Plan,
    ratio: u64,
    /// Since the last CYC.
    cycles: u64,
    /// The outcomes that wait to fill a TNT, after a leading 1, and the TIPs that wait behind it.
    outcomes: u64,
    deferred: Vec<u64>,
    last_ip: u64,
    returns: Vec<u64>,
    last_sync: Option<usize>,
}

impl Core {
    pub fn new(plan: Plan) -> Core {
        Core {
            bytes: Vec::new(),
            time: 0,
            fraction: 0,
            is_enabled: false,
            in_transaction: false,
            allows_interrupts: true,
            plan,
            ratio: 30,
            cycles: 0,
            outcomes: 1,
            deferred: Vec::new(),
            last_ip: 0,
            returns: Vec::new(),
            last_sync: None,
        }
    }

    fn put(&mut self, head: &[u8], payload: u64, size: usize) {
        self.bytes.extend(head.iter().chain(&payload.to_le_bytes()[..size]));
    }

    /// Any packet without an address, after all that was held back.
    pub fn packet(&mut self, head: &[u8], payload: u64, size: usize) {
        self.flush();
        self.put(head, payload, size);
    }

    fn put_address(&mut self, opcode: u8, ip: u64) {
        let (form, size) = match ip ^ std::mem::replace(&mut self.last_ip, ip) {
            ..0x1_0000 => (1, 2),
            0x1_0000..0x1_0000_0000 => (2, 4),
            0x1_0000_0000..0x1_0000_0000_0000 if ip & 1 == 1 => (4, 6),
            _ if ip & 2 == 0 => (3, 6),
            _ => (6, 8),
        };
        self.put(&[form << 5 | opcode], ip, size);
    }

    fn put_cycles(&mut self) {
        let threshold =
            if let Timing::Cycles { threshold } = self.plan.timing { 1 << threshold >> 1 } else { u64::MAX };
        if self.cycles > threshold {
            let count = std::mem::take(&mut self.cycles);
            let mut rest = count >> 5;
            self.bytes.push((count << 3) as u8 | u8::from(rest != 0) << 2 | 3);
            while rest != 0 {
                self.bytes.push((rest << 1) as u8 | u8::from(rest >> 7 != 0));
                rest >>= 7;
            }
        }
    }

    /// Writes the outcomes that wait.
    pub fn flush(&mut self) {
        match std::mem::replace(&mut self.outcomes, 1) {
            1 => {}
            short @ ..0x80 => self.bytes.push((short << 1) as u8),
            long => self.put(&[2, 0xa3], long, 6),
        }
        std::mem::take(&mut self.deferred).into_iter().for_each(|ip| self.put_address(0x0d, ip));
    }

    fn outcome(&mut self, is_taken: bool) {
        if self.outcomes == 1 {
            self.put_cycles();
        }
        self.outcomes = self.outcomes << 1 | u64::from(is_taken);
        if self.outcomes >> if self.plan.is_like_atom { 47 } else { 6 } != 0 {
            self.flush();
        }
    }

    fn address(&mut self, opcode: u8, ip: u64) {
        self.flush();
        self.put_cycles();
        self.put_address(opcode, ip);
    }

    pub fn tip(&mut self, ip: u64) {
        self.address(0x0d, ip);
    }

    pub fn fup(&mut self, ip: u64) {
        self.flush();
        self.put_address(0x1d, ip);
    }

    pub fn mode(&mut self) {
        self.packet(&[0x99, 1 | u8::from(self.allows_interrupts && self.plan.traces_events) << 2], 0, 0);
    }

    pub fn enable(&mut self, ip: u64) {
        self.sync_if_due(ip);
        self.mode();
        self.address(0x11, ip);
        self.is_enabled = true;
    }

    pub fn disable(&mut self) {
        self.flush();
        self.put_cycles();
        self.bytes.push(0x01);
        self.is_enabled = false;
    }

    /// Loses what waits, and goes on at `ip`.
    pub fn overflow(&mut self, ip: u64) {
        self.packet(&[2, 0xf3], 0, 0);
        self.returns.clear();
        self.put(&[6 << 5 | 0x1d], ip, 8);
        self.last_ip = ip;
    }

    pub fn change_ratio(&mut self, ratio: u64) {
        (self.ratio, self.fraction) = (ratio, 0);
        self.packet(&[2, 0x03], ratio, 2);
    }

    fn put_time(&mut self) {
        if self.plan.timing != Timing::None {
            self.packet(&[0x19], self.time, 7);
        }
        if matches!(self.plan.timing, Timing::Crystal | Timing::Cycles { .. }) {
            self.put(
                &[2, 0x73],
                (self.time / TICKS_PER_CRYSTAL) & 0xffff | (self.time % TICKS_PER_CRYSTAL) << 24,
                5,
            );
        }
    }

    /// Stops the clocks until `time`.
    pub fn sleep_until(&mut self, time: u64) {
        self.time = self.time.max(time);
        if self.last_sync.is_some() {
            self.put_time();
        }
    }

    /// Writes a PSB+ before the instruction at `ip`, if enough bytes have gone by.
    pub fn sync_if_due(&mut self, ip: u64) {
        if self.last_sync.is_some_and(|last| self.bytes.len() - last < self.plan.sync_period) {
            return;
        }
        self.flush();
        self.last_sync = Some(self.bytes.len());
        self.bytes.extend([2, 0x82].repeat(8));
        (self.last_ip, self.returns) = (0, Vec::new());
        self.put_time();
        self.packet(&[2, 0x03], self.ratio, 2);
        self.mode();
        self.bytes.extend([0x99, 0x20 | u8::from(self.in_transaction)]);
        if self.is_enabled {
            // Whole, as cores write it.
            self.put(&[3 << 5 | 0x1d], ip, 6);
            self.last_ip = ip;
        }
        self.bytes.extend([2, 0x23, 0]);
    }

    /// Lets the core's clock run.
    pub fn spend(&mut self, cycles: u64) {
        let period = TICKS_PER_CRYSTAL << self.plan.mtc_shift;
        let (before, elapsed) = (self.time / period, self.fraction + cycles * NOMINAL_RATIO);
        (self.time, self.fraction) = (self.time + elapsed / self.ratio, elapsed % self.ratio);
        self.cycles += cycles;
        if matches!(self.plan.timing, Timing::Crystal | Timing::Cycles { .. }) && self.last_sync.is_some() {
            for tick in before + 1..=self.time / period {
                self.flush();
                self.put_cycles();
                self.bytes.extend([0x59, tick as u8]);
            }
        }
    }

    /// Runs the instruction at `ip`, after which comes `next`.
    pub fn execute(&mut self, ip: u64, kind: Kind, next: u64) {
        match kind {
            Kind::Call(returns_to) | Kind::IndirectCall(returns_to) if returns_to != next => {
                if self.returns.len() == 64 {
                    self.returns.remove(0);
                }
                self.returns.push(returns_to);
            }
            _ => {}
        }
        match kind {
            Kind::Plain | Kind::Marker | Kind::Jump | Kind::Call(_) => {}
            Kind::Conditional(length) => self.outcome(next != ip + u64::from(length)),
            Kind::Return if self.returns.pop() == Some(next) && self.plan.compresses_returns => {
                self.outcome(true)
            }
            Kind::IndirectJump | Kind::IndirectCall(_) if self.plan.is_like_atom && self.outcomes != 1 => {
                self.deferred.push(next)
            }
            _ => self.tip(next),
        }
    }
}
