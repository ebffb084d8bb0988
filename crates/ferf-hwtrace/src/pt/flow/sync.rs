//! Sync points, the manual's "PSB+", and the ways back into a trace after a gap or a fault.

use memchr::memmem;

use super::{Goal, Phase, Progress, Run, Stop};
use crate::pt::packet::{Address, Packet, SYNC};
use crate::pt::{Fault, Note, mark};

/// Whether a packet only tells of the state or the time, as all within a PSB+ do.
fn is_status(packet: Packet) -> bool {
    use Packet::*;
    matches!(packet, Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Pip(_) | Vmcs(_) | Mnt(_))
        || matches!(packet, ModeExec { .. } | ModeTsx { .. })
}

fn is_about_flow(packet: Packet) -> bool {
    use Packet::*;
    matches!(packet, Tnt(_) | Tip(_) | Enable(_) | Disable(_) | Fup(_) | Overflow | Psb | TraceStop)
}

impl Run<'_> {
    pub(super) fn find_sync(&mut self) -> Progress {
        self.d.disable();
        (self.d.ip, self.d.last_ip) = (0, None);
        self.skip_to_psb()?;
        self.d.phase = Phase::ReadPacket;
        self.d.last_sync = self.before.base + self.before.at as u64;
        self.read_status_afresh()?;
        if self.d.ip != 0 {
            self.resume();
        }
        Ok(true)
    }

    /// Reads up to and with the next PSB.
    pub(super) fn skip_to_psb(&mut self) -> Result<(), Stop> {
        loop {
            let at = self.d.position.at.min(self.bytes.len());
            match memmem::find(&self.bytes[at..], &SYNC) {
                Some(distance) => {
                    self.d.position.at = at + distance;
                    return self.next_packet().map(drop);
                }
                None => {
                    self.d.position.at = self.bytes.len();
                    self.next_segment()?;
                }
            }
        }
    }

    /// Notes where the PSB that was just read is.
    pub(super) fn mark_sync(&mut self) {
        self.d.last_sync = self.before.base + self.before.at as u64;
        self.d.noted_sync = self.d.last_sync;
    }

    /// Reads packets until one says where the code is.
    pub(super) fn find_address(&mut self, is_lost: bool) -> Progress {
        if is_lost {
            (self.d.ip, self.d.last_ip) = (0, None);
        }
        self.d.forget_events();
        self.d.has_overflowed = false;
        if !self.d.config.traces_branches {
            self.d.phase = Phase::ReadPacket;
            return self.event(None);
        }
        loop {
            let packet = self.next_packet()?;
            let (address, edge) = match packet {
                Packet::Tip(address) => {
                    self.d.is_enabled = true;
                    (address, 0)
                }
                Packet::Enable(address) => {
                    self.d.is_enabled = true;
                    self.restart_estimate();
                    (address, mark::TRACE_BEGIN)
                }
                Packet::Disable(address) => {
                    self.d.disable();
                    (address, mark::TRACE_END)
                }
                Packet::Fup(address) => (address, 0),
                Packet::Psb => {
                    self.mark_sync();
                    self.read_status_afresh()?;
                    if self.d.ip == 0 {
                        return Ok(true);
                    }
                    (None, 0)
                }
                Packet::Overflow => return Err(self.overflow()),
                Packet::TraceStop => {
                    self.d.stop_tracing();
                    continue;
                }
                _ => {
                    self.take_status(packet, false);
                    continue;
                }
            };
            self.d.go_to(address.filter(|address| self.d.last_ip.is_some() || address.stands_alone()));
            if self.d.ip != 0 {
                (self.d.step.marks, self.d.step.from, self.d.step.to) =
                    (self.d.step.marks | edge, 0, self.d.ip);
                self.resume();
                return Ok(true);
            }
        }
    }

    /// Takes a PSB while in step. The code first has to catch up with it, or its calls would be forgotten too soon.
    pub(super) fn take_psb(&mut self) -> Progress {
        self.mark_sync();
        match self.address_of_sync().filter(|_| self.d.config.traces_branches) {
            Some(address) => {
                (self.d.last_ip, self.d.phase) = (Some(address.after(0)), Phase::Reach(Goal::Sync));
                Ok(false)
            }
            None => self.read_status_in_step(),
        }
    }

    /// The address in the PSB+ that follows, unless tracing is only about to begin there (erratum BDM70).
    fn address_of_sync(&self) -> Option<Address> {
        const NEAR: usize = 6;
        let mut ahead = self.packets_ahead();
        let Packet::Fup(address @ Some(_)) = ahead.find(|&packet| !is_status(packet))? else { return None };
        let is_whole = ahead.find(|&packet| !is_status(packet)) == Some(Packet::PsbEnd);
        let next = ahead.take(NEAR).find(|&packet| is_about_flow(packet));
        address.filter(|_| !(is_whole && matches!(next, Some(Packet::Enable(_)))))
    }

    /// Reads the rest of a PSB+ and makes its step. Returns false if another packet cut it short.
    pub(super) fn read_status_in_step(&mut self) -> Progress {
        let mut address = 0;
        self.forget_history();
        loop {
            match self.next_packet()? {
                Packet::PsbEnd => return Ok(self.become_sync(address)),
                Packet::Fup(stated) => {
                    self.d.is_enabled = true;
                    address = stated.map_or(address, |stated| self.d.expand(stated));
                }
                Packet::Overflow => return Err(self.overflow()),
                packet if is_status(packet) => self.take_status(packet, true),
                _ => {
                    self.d.clock.lose_crystal();
                    self.unread();
                    return Ok(false);
                }
            }
        }
    }

    /// The same for a decoder that does not know where the code is, and learns it here.
    fn read_status_afresh(&mut self) -> Progress {
        let mut address = 0;
        self.forget_history();
        loop {
            let packet = self.next_packet()?;
            match packet {
                Packet::PsbEnd => return Ok(self.become_sync(address)),
                Packet::Fup(stated) => {
                    self.d.is_enabled = true;
                    address = if stated.is_some() { self.d.go_to(stated) } else { address };
                }
                Packet::Overflow => return Err(self.overflow()),
                Packet::Psb => {}
                _ if is_status(packet) => self.take_status(packet, true),
                _ => {
                    match packet {
                        Packet::Disable(_) => self.d.sampler.stop(),
                        Packet::TraceStop => self.d.stop_tracing(),
                        Packet::Tnt(_) => self.d.clock.lose_crystal(),
                        _ => {}
                    }
                    if matches!(packet, Packet::TraceStop | Packet::Tnt(_)) {
                        let is_placed = self.d.ip != 0;
                        self.d.phase =
                            if is_placed { Phase::ReadPacket } else { Phase::FindAddress { is_lost: false } };
                    }
                    return Err(Stop::Fault(Fault::Mismatch));
                }
            }
        }
    }

    /// Nothing after a PSB refers to anything before it.
    fn forget_history(&mut self) {
        self.d.last_ip = Some(0);
        self.d.returns.clear();
    }

    fn become_sync(&mut self, address: u64) -> bool {
        self.note(Note::Sync(self.d.noted_sync));
        self.d.become_step(mark::EVENT, address, 0);
        self.is_sync = true;
        true
    }

    /// Takes a packet as a statement of how things are, not of a change.
    fn take_status(&mut self, packet: Packet, is_in_sync_point: bool) {
        let d = &mut *self.d;
        match packet {
            Packet::Pip(payload) => {
                d.last_pip_is_guest = payload & 1 == 1;
                d.adopt_guest_state();
            }
            Packet::ModeExec { allows_interrupts, .. } => {
                (d.allows_interrupts.now, d.allows_interrupts.next) = (allows_interrupts, allows_interrupts);
                d.show_interrupt_flag();
            }
            Packet::ModeTsx { is_within, .. } => {
                d.transaction = if is_within { mark::IN_TRANSACTION } else { 0 }
            }
            _ => self.keep_time(packet, is_in_sync_point),
        }
    }
}
