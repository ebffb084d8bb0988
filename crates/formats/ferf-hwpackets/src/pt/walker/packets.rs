//! What each packet means for the walk: the "Application" of each in the manual's "Packet Definitions".
//!
//! Whatever can pause or fail is done before anything is changed, because the packet is then taken again.

use memchr::memmem;

use super::path::Leaving;
use super::{Claim, Flow, Pause, Stop, Unbound, Walk};
use crate::pt::blocks::{Block, Exit};
use crate::pt::packet::{Address, Outcomes, PSB, Packet, Parser, PsbPlus};
use crate::pt::{Detail, Fault, Kind, Step, mark};

/// The CFE types that an instruction causes: IRET, RSM, VMENTRY and UIRET. The others interrupt the flow.
const SYNCHRONOUS_CFES: [u8; 4] = [2, 4, 7, 13];
/// In the first payload byte of a CFE.
const CFE_HAS_IP: u32 = 0x80;

impl Walk<'_> {
    pub(super) fn take_packet(&mut self) -> Result<(), Stop> {
        let rest = self.piece.bytes.get(self.walker.at..).unwrap_or_default();
        if self.walker.at >= self.piece.end {
            self.walk_to_psb(rest)?;
            return Err(Stop::Pause(Pause::End));
        }
        let mut parser = self.walker.parser;
        let Some((packet, length)) = parser.parse(rest) else { return self.skip_bad_packet(rest.len()) };
        if packet == Packet::Psb && self.is_cut_short(rest) {
            return Err(Stop::Pause(Pause::End));
        }
        self.apply(packet, rest)?;
        self.walker.parser = parser;
        self.walker.at += length;
        if packet == Packet::PsbEnd && self.walker.config.detail == Detail::SyncPoints {
            self.skip_to_psb();
        }
        Ok(())
    }

    /// Whether the trace ends, for now, within the PSB+ that starts `rest`.
    fn is_cut_short(&self, rest: &[u8]) -> bool {
        const USUAL_PSB_PLUS: usize = 128;
        rest.len() < USUAL_PSB_PLUS && PsbPlus::parse(rest).is_none()
    }

    fn skip_bad_packet(&mut self, bytes_left: usize) -> Result<(), Stop> {
        if bytes_left < PSB.len() {
            // The trace ends within it.
            return Err(Stop::Pause(Pause::End));
        }
        self.skip_to_psb();
        Err(Stop::Fault(Fault::BadPacket))
    }

    fn skip_to_psb(&mut self) {
        let rest = self.piece.bytes.get(self.walker.at..).unwrap_or_default();
        let distance = memmem::find(rest, &PSB).unwrap_or(rest.len());
        self.walker.at = self.piece.end.min(self.walker.at + distance);
        self.walker.parser = Parser::default();
    }

    fn apply(&mut self, packet: Packet, bytes: &[u8]) -> Result<(), Stop> {
        match packet {
            Packet::Tnt(outcomes) => self.tnt(outcomes)?,
            Packet::Tip(address) => self.with_address(address, Self::tip)?,
            Packet::Enable(address) => self.with_address(address, Self::tip_pge)?,
            Packet::Disable(address) => self.with_address(address, Self::tip_pgd)?,
            Packet::Fup(address) => self.with_address(address, Self::fup)?,
            Packet::Psb => self.psb(bytes)?,
            Packet::PsbEnd => self.psb_end(),
            Packet::Overflow => self.overflow(),
            Packet::TraceStop => self.walker.set_flow(Flow::Off, 0),
            Packet::Pip(payload) => self.pip(payload),
            Packet::ModeExec { allows_interrupts, .. } => self.mode_exec(allows_interrupts),
            Packet::ModeTsx { is_within, is_abort } => self.mode_tsx(is_within, is_abort),
            Packet::Tsc(_) | Packet::Tma { .. } | Packet::Mtc(_) | Packet::Cyc(_) => self.timing(packet),
            Packet::Cbr(payload) => self.cbr(payload),
            Packet::Ptwrite { payload, has_ip } => self.ptw(payload, has_ip)?,
            // These two precede the EXSTOP whose address they share.
            Packet::Mwait(payload) => self.hold(Kind::Mwait, payload, 0),
            Packet::Pwre(payload) => self.hold(Kind::Pwre, payload, 0),
            Packet::ExStop { has_ip } => self.event(Kind::ExStop, 0, has_ip),
            Packet::Pwrx(payload) => self.event(Kind::Pwrx, payload, false),
            Packet::Evd { kind, payload } => self.hold(Kind::Evd, payload, kind.into()),
            Packet::Cfe { kind, vector, has_ip } => self.cfe(kind, vector, has_ip),
            Packet::Bep { has_ip: true } => self.walker.claim = Claim::Events,
            Packet::Bep { has_ip: false } | Packet::Bbp { .. } | Packet::Bip { .. } => {}
            Packet::Pad | Packet::Vmcs(_) | Packet::Mnt(_) => {}
        }
        Ok(())
    }

    fn with_address(
        &mut self,
        address: Option<Address>,
        apply: fn(&mut Self, Option<u64>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let ip = address.map(|address| address.after(self.walker.last_ip));
        apply(self, ip)?;
        self.walker.last_ip = ip.unwrap_or(self.walker.last_ip);
        self.walker.unproven = 0;
        self.walker.claim = Claim::None;
        self.walker.is_in_guest = self.walker.enters_guest;
        Ok(())
    }

    fn timing(&mut self, packet: Packet) {
        let walker = &mut *self.walker;
        walker.clock.apply(packet);
        walker.sampler.retime(walker.clock.time, walker.instructions);
        walker.has_fresh_cyc |= matches!(packet, Packet::Cyc(_));
    }

    fn tnt(&mut self, outcomes: Outcomes) -> Result<(), Stop> {
        if !self.walker.outcomes.is_empty() {
            return Err(Stop::Fault(Fault::Mismatch));
        }
        self.settle_interrupt_flag();
        self.walker.claim = Claim::None;
        if self.walker.follows_path() {
            self.walker.outcomes = outcomes;
            self.walker.unproven = 0;
        }
        Ok(())
    }

    fn tip(&mut self, target: Option<u64>) -> Result<(), Stop> {
        let Some(target) = target else { return Ok(()) };
        if let Some((source, marks)) = self.walker.interruption.take() {
            self.branch_asynchronously(source, target, marks);
            self.arrive(target);
        } else if self.walker.follows_path() {
            let (id, block) = self.walk_to_indirect_branch()?;
            self.branch(id, &block, target, 0);
        } else {
            self.release_events(self.walker.ip, self.walker.state);
            self.settle_interrupt_flag();
            if self.arrive(target) && self.walker.reads_code() {
                self.list_begin(target);
            }
        }
        self.sample_stated_address(target, 0, self.walker.state);
        Ok(())
    }

    /// Goes on at `ip`, unless the path is lost and the code there is missing too. Returns whether it does.
    fn arrive(&mut self, ip: u64) -> bool {
        let is_found = self.walker.flow != Flow::Lost || !self.walker.reads_code() || self.can_read(ip);
        if is_found {
            self.walker.set_flow(Flow::On, ip);
        }
        is_found
    }

    fn list_begin(&mut self, ip: u64) {
        let marks = mark::BEGIN | self.walker.state & mark::INTERRUPTS_OFF;
        self.steps.push(Step { marks, ..self.walker.step(Kind::Branch, 0, ip) });
    }

    fn tip_pge(&mut self, target: Option<u64>) -> Result<(), Stop> {
        let Some(target) = target else { return Ok(()) };
        self.release_events(target, self.walker.state);
        self.settle_interrupt_flag();
        self.walker.interruption = None;
        self.walker.has_fresh_cyc = false;
        self.walker.outcomes = Outcomes::NONE;
        self.walker.set_flow(Flow::On, target);
        self.list_begin(target);
        self.sample_stated_address(target, 0, self.walker.state);
        Ok(())
    }

    fn tip_pgd(&mut self, target: Option<u64>) -> Result<(), Stop> {
        if let Some((source, marks)) = self.walker.interruption.take() {
            self.branch_asynchronously(source, target.unwrap_or(0), marks | mark::END);
        } else if self.walker.follows_path() {
            let (id, block) = self.walk_to_last_branch(target)?;
            let is_direct = matches!(block.exit, Exit::Jump | Exit::Call);
            self.branch(id, &block, target.unwrap_or(if is_direct { block.target } else { 0 }), mark::END);
            // The callee is not traced, so its return takes nothing off the core's stack either.
            if matches!(block.exit, Exit::Call | Exit::IndirectCall) {
                self.walker.returns.pop();
            }
        }
        self.release_events(self.walker.ip, self.walker.state);
        self.settle_interrupt_flag();
        self.walker.set_flow(Flow::Off, 0);
        Ok(())
    }

    /// Runs a block whose branch has a TIP or a TIP.PGD.
    fn branch(&mut self, id: u32, block: &Block, target: u64, marks: u8) {
        let marks = marks | self.toggle_mark() | self.walker.take_exactness();
        let like_branch = self.walker.step(Kind::Branch, block.last(), target);
        if block.exit == Exit::Return {
            self.walker.returns.pop();
        }
        self.leave(id, block, Leaving { target: Some(target), marks });
        self.list_companions(Step { op: block.op, marks: like_branch.marks | marks, ..like_branch });
    }

    fn branch_asynchronously(&mut self, source: u64, target: u64, marks: u8) {
        let marks = marks | self.walker.state | self.toggle_mark() | self.walker.take_exactness();
        let branch = Step { marks, ..self.walker.step(Kind::Branch, source, target) };
        self.sample_stated_address(source, target, marks);
        if marks & mark::ABORT != 0 {
            self.steps.push(Step { kind: Kind::Transaction, ..branch });
        }
        self.list_companions(branch);
        self.steps.push(branch);
    }

    /// Lists the events that came with a branch.
    fn list_companions(&mut self, branch: Step) {
        let first = self.steps.len();
        self.release_events(branch.from, branch.marks);
        for step in &mut self.steps[first..] {
            step.op = branch.op;
        }
        if self.walker.toggles_interrupts {
            self.steps.push(Step {
                kind: Kind::InterruptFlag,
                instructions: self.walker.instructions,
                ..branch
            });
            self.settle_interrupt_flag();
        }
    }

    fn fup(&mut self, ip: Option<u64>) -> Result<(), Stop> {
        let Some(ip) = ip else { return Ok(()) };
        if self.walker.is_in_psb_plus {
            if !self.walker.config.lacks_branches {
                self.walker.set_flow(Flow::On, ip);
            }
            return Ok(());
        }
        if self.walker.follows_path() {
            self.walk_to(ip)?;
        } else if !self.walker.reads_code() {
            self.walker.ip = ip;
        }
        match self.walker.claim {
            Claim::None if !self.walker.config.lacks_branches => {
                self.walker.interruption = Some((ip, mark::ASYNC))
            }
            Claim::None | Claim::Events => self.bind_events(ip),
            Claim::Transaction { is_within } => {
                self.set_state(mark::IN_TRANSACTION, is_within);
                self.sample_stated_address(ip, 0, self.walker.state);
                self.steps.push(self.walker.step(Kind::Transaction, ip, 0));
            }
            Claim::Abort => {
                self.set_state(mark::IN_TRANSACTION, false);
                self.walker.interruption = Some((ip, mark::ABORT));
            }
            Claim::Resume if self.walker.config.lacks_branches => {}
            Claim::Resume => self.tip_pge(Some(ip))?,
        }
        Ok(())
    }

    fn bind_events(&mut self, ip: u64) {
        let marks = self.walker.state | self.toggle_mark();
        self.sample_stated_address(ip, 0, marks);
        self.release_events(ip, self.walker.state);
        if self.walker.toggles_interrupts {
            self.steps.push(Step { marks, ..self.walker.step(Kind::InterruptFlag, ip, 0) });
            self.settle_interrupt_flag();
        }
    }

    /// Where no code is read, each address that a packet states is a sample, whatever the period.
    fn sample_stated_address(&mut self, ip: u64, target: u64, marks: u8) {
        if self.walker.config.detail != Detail::Code && self.walker.config.period.is_some() {
            self.walker.instructions += 1;
            self.steps.push(Step { marks, ..self.walker.step(Kind::Instruction, ip, target) });
        }
    }

    /// Runs up to the address at which the PSB+ that starts `bytes` was written, if there is one.
    fn walk_to_psb(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        match PsbPlus::parse(bytes) {
            Some(PsbPlus { ip: Some(ip), .. }) if self.walker.follows_path() => self.walk_to(ip),
            _ => Ok(()),
        }
    }

    fn psb(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        self.walk_to_psb(bytes)?;
        self.release_events(self.walker.ip, self.walker.state);
        let walker = &mut *self.walker;
        walker.set_flow(Flow::Off, 0);
        // The cycles up to this PSB's TSC belong to the code before it.
        walker.clock.is_counting = PsbPlus::parse(bytes).is_some_and(|it| it.ip.is_some());
        walker.last_ip = 0;
        walker.unproven = 0;
        walker.returns.clear();
        walker.interruption = None;
        walker.claim = Claim::None;
        walker.toggles_interrupts = false;
        walker.is_in_psb_plus = true;
        let offset = self.piece.placement.offset.wrapping_add(walker.at as u64);
        self.hold(Kind::Psb, offset, 0);
        Ok(())
    }

    fn psb_end(&mut self) {
        if std::mem::take(&mut self.walker.is_in_psb_plus) {
            self.release_events(self.walker.ip, self.walker.state);
            if self.walker.flow == Flow::On {
                self.sample_stated_address(self.walker.ip, 0, self.walker.state);
            }
        }
    }

    fn overflow(&mut self) {
        self.psb_end();
        self.lose_path(Fault::Overflow);
        self.settle_interrupt_flag();
        self.walker.unbound.clear();
        self.walker.interruption = None;
        self.walker.claim = Claim::Resume;
    }

    fn pip(&mut self, payload: u64) {
        const NON_ROOT: u64 = 1;
        // The branch that enters a guest is still the host's, and must be walked first.
        self.walker.enters_guest = payload & NON_ROOT != 0;
        self.walker.is_in_guest =
            self.walker.enters_guest && (self.walker.is_in_guest || self.walker.flow != Flow::On);
    }

    fn set_state(&mut self, bit: u8, is_set: bool) {
        self.walker.state = self.walker.state & !bit | if is_set { bit } else { 0 };
    }

    fn mode_exec(&mut self, allows_interrupts: bool) {
        let walker = &mut *self.walker;
        let were_allowed = walker.state & mark::INTERRUPTS_OFF == 0;
        walker.toggles_interrupts = walker.config.traces_events && allows_interrupts != were_allowed;
        if walker.is_in_psb_plus {
            self.settle_interrupt_flag();
        } else if walker.toggles_interrupts && walker.claim == Claim::None {
            walker.claim = Claim::Events;
        }
    }

    fn toggle_mark(&self) -> u8 {
        if self.walker.toggles_interrupts { mark::INTERRUPTS_TOGGLED } else { 0 }
    }

    fn settle_interrupt_flag(&mut self) {
        if std::mem::take(&mut self.walker.toggles_interrupts) {
            self.walker.state ^= mark::INTERRUPTS_OFF;
        }
    }

    fn mode_tsx(&mut self, is_within: bool, is_abort: bool) {
        if self.walker.is_in_psb_plus || self.walker.flow == Flow::Off || self.walker.claim == Claim::Resume {
            self.set_state(mark::IN_TRANSACTION, is_within);
        } else {
            self.walker.claim = if is_abort { Claim::Abort } else { Claim::Transaction { is_within } };
        }
    }

    fn cbr(&mut self, payload: u16) {
        self.walker.clock.cbr(payload as u8);
        if self.walker.is_in_psb_plus {
            self.hold(Kind::Cbr, payload.into(), 0);
        } else {
            self.steps.push(self.walker.step(Kind::Cbr, self.walker.ip, payload.into()));
        }
    }

    fn ptw(&mut self, payload: u64, has_ip: bool) -> Result<(), Stop> {
        if !has_ip
            && self.walker.follows_path()
            && let Some(ip) = self.walk_past_ptwrite()?
        {
            self.walker.unproven = 0;
            self.steps.push(self.walker.step(Kind::Ptwrite, ip, payload));
        } else {
            self.event(Kind::Ptwrite, payload, has_ip);
        }
        Ok(())
    }

    fn cfe(&mut self, kind: u8, vector: u8, has_ip: bool) {
        // While branches are traced, the packets of the branch that the event causes give its address.
        let has_branch = self.walker.flow != Flow::Off && !self.walker.config.lacks_branches;
        let ip_bit = if has_ip || has_branch { CFE_HAS_IP } else { 0 };
        self.hold(Kind::Cfe, 0, u32::from(kind) | ip_bit | u32::from(vector) << 8);
        if has_ip && (!has_branch || SYNCHRONOUS_CFES.contains(&kind)) {
            self.walker.claim = Claim::Events;
        } else if !has_branch {
            self.release_events(self.walker.ip, self.walker.state);
        }
    }

    /// Lists an event, now or when its FUP comes.
    fn event(&mut self, kind: Kind, payload: u64, has_ip: bool) {
        self.hold(kind, payload, has_ip.into());
        if has_ip {
            self.walker.claim = Claim::Events;
        } else {
            self.release_events(self.walker.ip, self.walker.state);
        }
    }

    fn hold(&mut self, kind: Kind, payload: u64, detail: u32) {
        self.walker.unbound.push(Unbound { kind, payload, detail });
    }

    fn release_events(&mut self, ip: u64, marks: u8) {
        let mut unbound = std::mem::take(&mut self.walker.unbound);
        for Unbound { kind, payload, detail } in unbound.drain(..) {
            let marks = if kind == Kind::Psb { 0 } else { marks };
            self.steps.push(Step { detail, marks, ..self.walker.step(kind, ip, payload) });
        }
        self.walker.unbound = unbound;
    }
}
