//! The timeline of a recording with a hardware trace: before each record come the samples that precede it.

use std::sync::Arc;

use ferf_data::sideband::Body;
use ferf_data::{Chunk, CpuMode, Error, SharedBytes, kind};
use ferf_hwsamples::{Traced, Upcoming};
use ferf_machine::TaskSnapshot;
use ferf_machine::{Machine, Space, placeholder_name};

use super::delivery::Delivery;
use crate::batch::Batch;
use crate::consumer::Select;
use crate::item::Origin;

/// A trace has fewer events than this.
const ALIKE_EVENTS: usize = 32;

impl<S: Select> Delivery<S> {
    /// Acts on a record that announces a trace or carries part of it.
    pub(super) fn take_in_trace(
        &mut self,
        chunk: &Arc<Chunk>,
        origin: Origin,
        body: &Body,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        match body {
            Body::TraceInfo(info) => {
                let known = self.machine.world.header.events.len();
                let begun = self.trace.begin(info, &mut self.machine);
                begun.map_err(|fault| chunk.error(origin.position, fault))?;
                self.announce_events(known, batch)?;
            }
            Body::TraceData(source) => {
                self.trace.pass_by(SharedBytes::new(chunk, chunk.payload(origin.position)), *source);
            }
            _ => {}
        }
        Ok(())
    }

    /// Shows the events from `first` on as a pipe would: one record for each, whose header ends with it.
    fn announce_events(&mut self, first: usize, batch: &mut Batch<S::Note>) -> Result<(), S::Error> {
        for index in first..self.machine.world.header.events.len() {
            let mut world = self.machine.world.clone();
            Arc::make_mut(&mut Arc::make_mut(&mut world).header).events.truncate(index + 1);
            let task =
                TaskSnapshot { pid: -1, tid: -1, comm: placeholder_name(-1), space: Space::default(), world };
            let (task, made) = (batch.add_task(task), batch.decoded.samples.len());
            batch.decoded.push(Traced { kind: kind::ATTR as u8, ..Traced::new(index as u16) });
            if let note @ Some(_) = self.select.select(&batch.traced_item(made, task))? {
                let note = batch.add_note(note);
                batch.push_traced(made, task, note);
            }
        }
        Ok(())
    }

    /// Offers the samples that precede a record, or the end. Returns false if the batch filled up first.
    pub(super) fn catch_up(
        &mut self,
        next: Option<(&Arc<Chunk>, Origin)>,
        batch: &mut Batch<S::Note>,
    ) -> Result<bool, S::Error> {
        let Some(decoder) = &mut self.trace.decoder else { return Ok(true) };
        let upcoming = match next {
            Some((_, Origin { event: None, .. })) => return Ok(true),
            Some((chunk, Origin { position, event: Some(event) })) => {
                Some(describe(chunk, position, event.into(), &self.machine)?)
            }
            None => None,
        };
        let first = batch.decoded.samples.len();
        let is_caught_up = decoder.advance(upcoming.as_ref(), &mut self.machine, &mut batch.decoded);

        let mut latest = None;
        // By event: the note that all its samples get.
        let mut alike = [None; ALIKE_EVENTS];
        for index in first..batch.decoded.samples.len() {
            let Traced { pid, tid, event, kind, mode, .. } = batch.decoded.samples[index];
            let task = match latest {
                Some((ids, task)) if ids == (pid, tid) => task,
                _ => latest.insert(((pid, tid), self.copy_thread(pid, tid, batch))).1,
            };
            let is_of_host =
                u32::from(kind) == kind::SAMPLE && matches!(mode, CpuMode::Kernel | CpuMode::User);
            let shared = alike.get_mut(usize::from(event)).filter(|_| is_of_host);
            if let Some(&mut Some(note)) = shared {
                batch.push_traced(index, task, note);
                continue;
            }
            self.summary.trace_errors += u64::from(u32::from(kind) == kind::AUXTRACE_ERROR);
            if let Some(note) = self.select.select(&batch.traced_item(index, task))? {
                let shared = shared.filter(|_| self.select.is_alike_for_event(&note));
                let note = batch.add_note(Some(note));
                shared.into_iter().for_each(|shared| *shared = Some(note));
                batch.push_traced(index, task, note);
            }
        }
        Ok(is_caught_up)
    }

    fn copy_thread(&mut self, pid: i32, tid: i32, batch: &mut Batch<S::Note>) -> u32 {
        let Machine { threads, world, .. } = &mut self.machine;
        let (thread, space) = threads.get_or_create(pid, tid);
        if thread.copy.0 != self.repeats.epoch {
            let (comm, space, world) = (thread.comm.clone(), space.clone(), world.clone());
            thread.copy = (
                self.repeats.epoch,
                batch.add_task(TaskSnapshot { pid: thread.pid, tid, comm, space, world }),
            );
        }
        thread.copy.1
    }
}

fn describe<'a>(
    chunk: &'a Chunk,
    position: u32,
    event: usize,
    machine: &Machine,
) -> Result<Upcoming<'a>, Error> {
    let (record, writer) = (chunk.record(position)?, &machine.world.header.events[event]);
    let described = if record.kind == kind::SAMPLE {
        writer.sample(&record).map(|sample| (sample.stamp, Body::Other, Some(sample)))
    } else {
        writer.stamp(&record).and_then(|stamp| Ok((stamp, record.sideband(Some(&writer.attr))?, None)))
    };
    let (stamp, body, sample) = described.map_err(|fault| chunk.error(position, fault))?;
    Ok(Upcoming { record, event, stamp, body, sample })
}
