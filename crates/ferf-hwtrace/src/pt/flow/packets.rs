//! What each packet means while the decoder is in step with the trace.

use super::{Decoder, Goal, Phase, Progress, Run, Stop};
use crate::pt::packet::{Address, Packet};
use crate::pt::{Entry, Fault, Haste, Note, Op, Tally, mark};

/// Events that wait for the address in a FUP.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Waiting {
    /// The next packet is a FUP that belongs to an event, so no TIP follows it.
    pub owns_fup: bool,
    /// A CFE's kind and vector, and whether the FUP is its own.
    control_flow: Option<(u8, u8, bool)>,
    event_data: Vec<Note>,
    mode: bool,
    /// The marks of the new state.
    pub transaction: Option<u32>,
    ptwrite: Option<u64>,
    mwait: Option<u64>,
    power_entry: Option<u64>,
    execution_stop: bool,
    block_end: bool,
    /// The payload of an emulated PTWRITE comes next.
    pub emulated_ptwrite: bool,
}

impl Decoder {
    #[inline(always)]
    pub(super) fn expand(&mut self, address: Address) -> u64 {
        *self.last_ip.insert(address.after(self.last_ip.unwrap_or(0)))
    }

    /// Moves to the address if there is one, and returns it or 0.
    pub(super) fn go_to(&mut self, address: Option<Address>) -> u64 {
        address.map_or(0, |address| {
            self.ip = self.expand(address);
            self.ip
        })
    }

    pub(super) fn adopt_guest_state(&mut self) {
        (self.is_guest.now, self.is_guest.next) = (self.last_pip_is_guest, self.last_pip_is_guest);
    }

    /// What PIP and MODE packets announced takes effect with this branch.
    #[inline(always)]
    pub(super) fn apply_modes(&mut self) {
        self.is_guest.next = self.last_pip_is_guest;
        if self.allows_interrupts.now != self.allows_interrupts.next {
            self.step.marks |= mark::INTERRUPT_FLAG;
            self.show_interrupt_flag();
        }
    }

    pub(super) fn show_interrupt_flag(&mut self) {
        let flag = &mut self.allows_interrupts;
        self.step.marks = self.step.marks & !(mark::ALLOWED_INTERRUPTS | mark::ALLOWS_INTERRUPTS)
            | if flag.now { mark::ALLOWED_INTERRUPTS } else { 0 }
            | if flag.next { mark::ALLOWS_INTERRUPTS } else { 0 };
        flag.now = flag.next;
    }

    pub(super) fn forget_events(&mut self) {
        self.waiting = Waiting { emulated_ptwrite: self.waiting.emulated_ptwrite, ..Waiting::default() };
        self.allows_interrupts.now = self.allows_interrupts.next;
    }

    pub(super) fn stop_tracing(&mut self) {
        self.disable();
        self.transaction = 0;
        self.clock.lose_crystal();
    }
}

impl Run<'_> {
    #[inline(always)]
    pub(super) fn read_packet(&mut self) -> Progress {
        let packet = self.next_packet()?;
        if self.d.config.has_cycle_threshold {
            // A count that was held back ends at no known instruction unless its packet is right before the branch's.
            self.d.has_new_cycles &= self.d.has_fresh_cyc;
            self.d.has_fresh_cyc = self.d.position.is_after_cyc;
        }
        if self.d.config.haste != Haste::Nothing
            && let Some(is_complete) = self.skim(packet)?
        {
            return Ok(is_complete);
        }
        let d = &mut *self.d;
        match packet {
            Packet::Tnt(outcomes) if outcomes.is_empty() => {}
            Packet::Tnt(outcomes) => (d.outcomes, d.phase) = (outcomes, Phase::Outcomes { has_begun: false }),
            Packet::Tip(address) | Packet::Disable(address) => {
                let is_known = address.map(|address| d.expand(address)).is_some();
                d.phase = Phase::Target { is_known, ends: matches!(packet, Packet::Disable(_)) };
            }
            Packet::Mtc(_) | Packet::Cyc(_) | Packet::Tsc(_) | Packet::Tma { .. } => {
                self.keep_time(packet, false)
            }
            _ => return self.read_rare_packet(packet),
        }
        Ok(false)
    }

    #[inline(never)]
    fn read_rare_packet(&mut self, packet: Packet) -> Progress {
        const MOST_EVENT_DATA: usize = 64;
        match packet {
            Packet::Enable(address) => return Ok(self.enable(address)),
            Packet::Fup(address) => return Ok(self.take_fup(address)),
            Packet::Psb => return self.take_psb(),
            Packet::Overflow => return Err(self.overflow()),
            Packet::TraceStop => self.d.stop_tracing(),
            Packet::Pip(payload) => self.d.last_pip_is_guest = payload & 1 == 1,
            Packet::Cbr(_) => {
                self.keep_time(packet, false);
                if self.d.clock.ratio != self.d.noted_ratio {
                    return self.event(None);
                }
            }
            Packet::ModeExec { allows_interrupts, .. } => {
                self.d.allows_interrupts.next = allows_interrupts;
                self.d.waiting.mode |= self.claim_fup()?;
            }
            Packet::ModeTsx { is_within, is_abort } => {
                let within = if is_within { mark::IN_TRANSACTION } else { 0 };
                if self.d.is_enabled && self.claim_fup()? {
                    self.d.waiting.transaction = Some(if is_abort { mark::ABORT } else { within });
                    self.d.waiting.owns_fup = !is_abort;
                } else {
                    self.d.transaction = within;
                }
            }
            Packet::Ptwrite { payload, has_ip: false } => return self.event(Some(Note::Ptwrite(payload))),
            Packet::Ptwrite { payload, .. } => self.d.waiting.ptwrite = self.claim_fup()?.then_some(payload),
            Packet::Mwait(payload) => self.d.waiting.mwait = Some(payload),
            Packet::Pwre(payload) if self.d.waiting.mwait.is_some() => {
                self.d.waiting.power_entry = Some(payload)
            }
            Packet::Pwre(payload) => return self.event(Some(Note::PowerEntry(payload))),
            Packet::ExStop { has_ip: false } => return self.event(Some(Note::ExecutionStop)),
            Packet::ExStop { .. } => self.d.waiting.execution_stop |= self.claim_fup()?,
            Packet::Pwrx(payload) => return self.event(Some(Note::PowerExit(payload))),
            Packet::Bep { has_ip: false } => return self.event(None),
            Packet::Bep { .. } => self.d.waiting.block_end |= self.claim_fup()?,
            Packet::Cfe { kind, vector, has_ip } => {
                if !has_ip || self.claim_fup()? {
                    self.d.waiting.control_flow = Some((kind, vector, has_ip));
                }
                return Ok(!has_ip && !self.d.is_enabled && self.release_events(true));
            }
            Packet::Evd { .. } if self.d.waiting.event_data.len() == MOST_EVENT_DATA => {
                return Err(Stop::Fault(Fault::TooMuchEventData));
            }
            Packet::Evd { kind, payload } => {
                self.d.waiting.event_data.push(Note::EventData { kind, payload })
            }
            _ => {}
        }
        Ok(false)
    }

    /// A step for an event that has no address of its own.
    pub(super) fn event(&mut self, note: Option<Note>) -> Progress {
        note.into_iter().for_each(|note| self.note(note));
        self.d.become_step(mark::EVENT, self.d.ip, 0);
        Ok(true)
    }

    /// Whether a FUP comes next, which then belongs to the packet before it.
    fn claim_fup(&mut self) -> Result<bool, Stop> {
        self.d.waiting.owns_fup = matches!(self.next_packet()?, Packet::Fup(_));
        self.unread();
        Ok(self.d.waiting.owns_fup)
    }

    /// Takes in a TSC, TMA, MTC, CYC or CBR.
    #[inline(always)]
    pub(super) fn keep_time(&mut self, packet: Packet, is_in_sync_point: bool) {
        let (d, follows_cyc) = (&mut *self.d, self.before.is_after_cyc);
        d.is_unsettled = true;
        let has_moved = match packet {
            Packet::Cyc(cycles) => {
                (d.has_cyc, d.has_new_cycles) = (true, true);
                let has_moved = d.clock.on_cyc(cycles, &d.config);
                if d.is_enabled {
                    self.tally(Tally::Counted(cycles));
                }
                has_moved
            }
            Packet::Mtc(mtc) if d.clock.on_mtc(mtc, &d.config) => {
                if follows_cyc {
                    d.clock.anchor_cycles();
                    d.clock.calibrate(d.position.parser.packets(&self.bytes[d.position.at..]), &d.config);
                }
                self.estimate_cycles();
                true
            }
            Packet::Tsc(tsc) => {
                let segment = self.segments.get(d.position.segments - 1);
                let has_moved = d.clock.on_tsc(tsc, segment.map_or(0, |segment| segment.reference));
                if follows_cyc {
                    d.clock.anchor_cycles();
                }
                has_moved
            }
            Packet::Tma { crystal, fast_counter } if d.clock.on_tma(crystal, fast_counter, &d.config) => {
                // Outside a PSB+ it follows a sleep, in which there were no cycles.
                if d.is_enabled && !is_in_sync_point {
                    self.restart_estimate()
                } else {
                    self.estimate_cycles()
                }
                false
            }
            Packet::Cbr(payload) => {
                d.ratio = payload;
                if d.clock.on_cbr(payload as u8) {
                    self.tally(Tally::Ratio(payload as u8));
                    if self.d.is_enabled {
                        self.restart_estimate();
                    }
                }
                false
            }
            _ => false,
        };
        if has_moved {
            self.d.timed_at = self.d.step.instructions;
        }
    }

    #[inline(always)]
    fn estimate_cycles(&mut self) {
        self.d.has_new_cycles |= !self.d.has_cyc;
        if !self.d.has_cyc && self.d.is_enabled {
            self.tally(Tally::Until(self.d.clock.now));
        }
    }

    pub(super) fn restart_estimate(&mut self) {
        if !self.d.has_cyc {
            self.tally(Tally::From(self.d.clock.now));
        }
    }

    fn enable(&mut self, address: Option<Address>) -> bool {
        self.restart_estimate();
        let d = &mut *self.d;
        (d.is_enabled, d.has_overflowed) = (true, false);
        d.adopt_guest_state();
        if address.is_some() {
            d.apply_modes();
            (d.step.from, d.step.to) = (0, d.go_to(address));
            d.step.marks |= mark::TRACE_BEGIN;
            self.resume();
        }
        address.is_some()
    }

    /// Goes on from a known address.
    pub(super) fn resume(&mut self) {
        self.d.phase =
            if self.d.config.haste == Haste::Nothing { Phase::ReadPacket } else { Phase::Resample };
    }

    pub(super) fn overflow(&mut self) -> Stop {
        let d = &mut *self.d;
        d.forget_events();
        (d.step.from, d.ip, d.phase, d.transaction) = (d.ip, 0, Phase::ReadPacket, 0);
        (d.timed_at, d.is_enabled, d.has_overflowed) = (d.step.instructions, false, true);
        Stop::Fault(Fault::Overflow)
    }

    fn take_fup(&mut self, address: Option<Address>) -> bool {
        let d = &mut *self.d;
        let is_owned = std::mem::take(&mut d.waiting.owns_fup);
        let Some(address) = address.map(|address| d.expand(address)) else { return false };
        if !d.config.traces_branches || !d.is_enabled {
            d.ip = address;
            return self.release_events(is_owned);
        }
        d.phase =
            Phase::Reach(if is_owned || d.waiting.mwait.is_some() { Goal::Event } else { Goal::Transfer });
        false
    }

    /// Makes a step of the events that waited for this address. Returns whether there were any.
    pub(super) fn release_events(&mut self, stays: bool) -> bool {
        let d = &mut *self.d;
        (d.step.op, d.step.length) = (Op::Other, 0);
        let event_data = if d.waiting.control_flow.is_none() {
            std::mem::take(&mut d.waiting.event_data)
        } else {
            Vec::new()
        };
        let kept = Waiting { event_data, emulated_ptwrite: d.waiting.emulated_ptwrite, ..Waiting::default() };
        let (events, mut marks) = (std::mem::replace(&mut d.waiting, kept), 0);
        let only_if = |condition: bool, marks: u32| if condition { marks } else { 0 };

        if let Some((kind, vector, has_ip)) = events.control_flow {
            marks |= mark::EVENT | only_if(has_ip || d.is_enabled, mark::HAS_IP);
            marks |= only_if(!has_ip && d.is_enabled, mark::BRANCH);
            self.out.extend(
                [Note::ControlFlow { kind, vector }]
                    .iter()
                    .chain(&events.event_data)
                    .copied()
                    .map(Entry::Note),
            );
        }
        if events.mode {
            marks |= mark::INTERRUPT_FLAG;
            d.show_interrupt_flag();
        }
        if let Some(state) = events.transaction {
            d.transaction = state;
            d.step.marks &= !mark::IN_TRANSACTION;
            marks = marks & !mark::HAS_IP
                | mark::TRANSACTION
                | state
                | only_if(state == mark::ABORT, mark::BRANCH);
        }
        marks |= only_if(events.ptwrite.is_some() || events.execution_stop, mark::HAS_IP);
        marks |= only_if(events.block_end, mark::EVENT);
        let notes = [
            events.ptwrite.map(Note::Ptwrite),
            events.mwait.map(Note::Mwait),
            events.power_entry.map(Note::PowerEntry),
            events.execution_stop.then_some(Note::ExecutionStop),
        ];
        for note in notes.into_iter().flatten() {
            marks |= mark::EVENT;
            self.note(note);
        }

        let d = &mut *self.d;
        // The manual's "Buffer Overflow": the FUP says where tracing goes on.
        if std::mem::take(&mut d.has_overflowed) && marks == 0 && !d.is_enabled {
            d.become_step(mark::BRANCH | mark::TRACE_BEGIN, 0, d.ip);
            d.is_enabled = true;
            self.resume();
            return true;
        }
        if marks != 0 {
            (d.step.marks, d.step.from, d.step.to) = (d.step.marks & !mark::BRANCH | marks, d.ip, 0);
            if events.mode && stays {
                self.sample_in_place();
            }
        }
        marks != 0
    }

    /// Reads on to where an interrupt, exception or abort led.
    pub(super) fn read_transfer(&mut self) -> Progress {
        if self.d.transaction == mark::ABORT {
            (self.d.transaction, self.d.step.marks) =
                (0, self.d.step.marks & !mark::IN_TRANSACTION | mark::ABORT);
        } else {
            self.d.step.marks |= mark::ASYNC;
        }
        loop {
            let packet = self.next_packet()?;
            let d = &mut *self.d;
            match packet {
                Packet::Tip(address) => {
                    (d.step.from, d.step.to) = (d.ip, d.go_to(address));
                    d.apply_modes();
                    return Ok(true);
                }
                Packet::Disable(address) => {
                    (d.step.from, d.step.to) = (d.ip, d.go_to(address));
                    (d.step.marks, d.is_guest.next) = (d.step.marks | mark::TRACE_END, d.last_pip_is_guest);
                    d.disable();
                    return Ok(true);
                }
                Packet::Enable(address) => {
                    (d.step.from, d.step.to) = (0, d.go_to(address));
                    (d.step.marks, d.is_enabled) = (d.step.marks | mark::TRACE_BEGIN, true);
                    d.adopt_guest_state();
                    self.restart_estimate();
                    return Ok(true);
                }
                Packet::Overflow => return Err(self.overflow()),
                Packet::Mtc(_) | Packet::Cyc(_) | Packet::Cbr(_) => self.keep_time(packet, false),
                Packet::Pip(payload) => d.last_pip_is_guest = payload & 1 == 1,
                Packet::ModeExec { allows_interrupts, .. } => d.allows_interrupts.next = allows_interrupts,
                Packet::Vmcs(_) | Packet::Mnt(_) => {}
                _ => {
                    self.unread();
                    return Err(self.mismatch());
                }
            }
        }
    }

    /// Takes a packet without walking the code. `None` leaves it to the usual handling.
    #[inline(never)]
    fn skim(&mut self, mut packet: Packet) -> Result<Option<bool>, Stop> {
        if self.d.config.haste == Haste::AllButSyncPoints && packet != Packet::Psb {
            self.unread();
            self.skip_to_psb()?;
            packet = Packet::Psb;
        }
        let d = &mut *self.d;
        d.is_enabled &= !matches!(packet, Packet::Disable(_));
        match packet {
            Packet::Tnt(_) | Packet::Fup(None) => return Ok(Some(false)),
            Packet::Tip(None) | Packet::Disable(None) => {
                d.adopt_guest_state();
                return Ok(Some(false));
            }
            Packet::Disable(address) => {
                let to = d.go_to(address);
                d.become_step(mark::BRANCH | mark::TRACE_END, 0, to);
                d.is_guest.next = d.last_pip_is_guest;
            }
            Packet::Tip(address) => {
                let from = d.go_to(address);
                d.become_step(mark::INSTRUCTION, from, 0);
                d.apply_modes();
            }
            Packet::Fup(address) => {
                let (from, is_owned) = (d.go_to(address), std::mem::take(&mut d.waiting.owns_fup));
                if is_owned || d.waiting.mwait.is_some() || !d.config.traces_branches || !d.is_enabled {
                    d.become_step(mark::INSTRUCTION, from, 0);
                    self.release_events(true);
                } else {
                    self.release_events(false);
                    self.d.step.marks |= mark::INSTRUCTION | mark::BRANCH;
                    self.read_transfer()?;
                    if self.d.step.to != 0 {
                        self.resume();
                    }
                }
            }
            Packet::Psb => {
                self.mark_sync();
                if !self.read_status_in_step()? {
                    return Ok(Some(false));
                }
                if self.d.step.from != 0 {
                    (self.d.ip, self.d.step.marks) =
                        (self.d.step.from, self.d.step.marks | mark::INSTRUCTION);
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(true))
    }
}
