//! Reads the files of a directory side by side, so that they can be put in time order in bounded memory.
//!
//! `record --threads` writes no rounds, and no file is sorted, so nothing in the files says when a record may go. A
//! first pass therefore cuts each file into blocks and notes each block's floor: the earliest time in it or after it.
//! The second reads the blocks in the order of their floors, and all that is earlier than the next floor can go.
//! Both passes inflate different files on different threads.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use ferf_data::{Chunk, Error, Events, Found, Header, Record, Records};

use crate::parallel::in_parallel;
use crate::pipeline::lock;

/// How many bytes of records make a block.
const BLOCK_SIZE: usize = 1 << 20;
/// The fewest blocks that are read at once. With more files, there are as many blocks as files.
const SMALLEST_WAVE: usize = 4;
/// The most, since each is unpacked before any limit can be applied to it.
const LARGEST_WAVE: usize = 128;

/// Consecutive records of one chunk, by position.
pub(super) struct Run {
    chunk: Arc<Chunk>,
    positions: Vec<u32>,
}

impl Run {
    pub fn records(&self) -> impl Iterator<Item = Result<Found<'_>, Error>> {
        let chunk = &self.chunk;
        self.positions.iter().map(move |&position| {
            Ok(Found { record: chunk.record(position)?, payload: chunk.payload(position), chunk, position })
        })
    }
}

struct Block {
    floor: u64,
    file: usize,
}

pub(super) struct Merge {
    files: Vec<Mutex<Records>>,
    /// The blocks that are still to be read, by floor.
    blocks: VecDeque<Block>,
    jobs: usize,
    /// The first damage that was met. The other files are read to their ends all the same.
    pub fault: Option<Error>,
}

impl Merge {
    /// `None` unless `records` come from several files.
    pub fn new(records: &Records, header: &Header, jobs: usize) -> Option<Merge> {
        header.file?;
        let readers =
            Vec::from_iter(records.each_file().filter(|files| files.len() > 1)?.into_iter().map(Mutex::new));
        let floors =
            in_parallel(readers.len(), jobs, |file| floors(&mut lock(&readers[file]), &header.events));
        let mut blocks = Vec::new();
        for (file, floors) in floors.into_iter().enumerate() {
            blocks.extend(floors.into_iter().map(|floor| Block { floor, file }));
        }
        // Floors never fall within a file, so a stable sort keeps each file's blocks in order.
        blocks.sort_by_key(|block| block.floor);
        let files = records.each_file()?.into_iter().map(Mutex::new).collect();
        Some(Merge { files, blocks: blocks.into(), jobs, fault: None })
    }

    /// No record that is still to be read is earlier than this. `None` is the end.
    pub fn floor(&self) -> Option<u64> {
        self.blocks.front().map(|block| block.floor)
    }

    /// Reads the next few blocks. Which they are does not depend on the number of threads.
    pub fn read_wave(&mut self) -> Vec<Run> {
        let size = self.files.len().clamp(SMALLEST_WAVE, LARGEST_WAVE).min(self.blocks.len());
        let mut counts = vec![0; self.files.len()];
        self.blocks.drain(..size).for_each(|block| counts[block.file] += 1);
        let wanted = Vec::from_iter((0..counts.len()).filter(|&file| counts[file] > 0));
        let read = |index: usize| {
            let file = wanted[index];
            let mut records = lock(&self.files[file]);
            let mut runs: Vec<Run> = Vec::new();
            let mut keep = |found: &Found| match runs.last_mut() {
                Some(run) if Arc::ptr_eq(&run.chunk, found.chunk) => run.positions.push(found.position),
                _ => runs.push(Run { chunk: found.chunk.clone(), positions: vec![found.position] }),
            };
            let outcome = (0..counts[file]).try_for_each(|_| read_block(&mut records, &mut keep).map(drop));
            (runs, outcome.err())
        };
        let mut wave = Vec::new();
        for (runs, fault) in in_parallel(wanted.len(), self.jobs, read) {
            wave.extend(runs);
            self.fault = self.fault.take().or(fault);
        }
        wave
    }

    /// The reader of each file.
    pub fn files(&self) -> impl Iterator<Item = MutexGuard<'_, Records>> {
        self.files.iter().map(lock)
    }
}

/// Visits the records of the next block. Returns whether another block follows.
fn read_block(records: &mut Records, mut visit: impl FnMut(&Found)) -> Result<bool, Error> {
    let mut size = 0;
    while size < BLOCK_SIZE {
        let Some(found) = records.next_record()? else { return Ok(false) };
        size += found.record.bytes().len() + found.payload.len();
        visit(&found);
    }
    Ok(true)
}

/// The floor of each block of a file. Damage ends its last block, here and in the second pass alike.
fn floors(records: &mut Records, events: &Events) -> Vec<u64> {
    let time_of = |record: &Record| events.get(events.index_of(record).ok()??)?.time(record).ok();
    let mut floors = Vec::new();
    loop {
        let mut earliest = u64::MAX;
        let outcome = read_block(records, |found| {
            if found.record.is_from_kernel() {
                earliest = earliest.min(time_of(&found.record).unwrap_or(u64::MAX));
            } else if found.record.kind != ferf_data::kind::FINISHED_ROUND {
                // The recorder's own records describe the recording, and go before all that has a time.
                earliest = 0;
            }
        });
        floors.push(earliest);
        if !matches!(outcome, Ok(true)) {
            break;
        }
    }
    for index in (1..floors.len()).rev() {
        floors[index - 1] = floors[index - 1].min(floors[index]);
    }
    floors
}

#[cfg(test)]
mod tests {
    use ferf_testkit::recording::{Event, Recording, USER, at};

    use super::*;

    #[test]
    fn compressed_files_merge_in_order_and_a_small_part_at_a_time() {
        const EACH: u64 = 200_000;
        let folder = tempfile::tempdir().unwrap();
        let empty = || Recording::new(&[Event::default()], false);
        std::fs::write(folder.path().join("data"), empty().round().file()).unwrap();
        for file in 0..3 {
            let mut recording = empty();
            // As from two ring buffers that are emptied in turn, each stretch goes back in time.
            for step in 0..EACH {
                recording.sample(USER, at(1, 1 + file + 3 * (step ^ 1024)), 0, |f| f);
            }
            let records = recording.compressed(81, 30_000).records.concat();
            std::fs::write(folder.path().join(format!("data.{file}")), records).unwrap();
        }

        let mut times = Vec::new();
        let session = crate::Session::open(folder.path()).unwrap();
        let mut merge = Merge::new(&session.records, session.header(), 2).unwrap();
        session.for_each_sample(|_, sample, _| times.push(sample.stamp.time)).unwrap();
        assert!(times.is_sorted() && times.len() as u64 == 3 * EACH);

        let (mut read, mut most_waiting) = (0, 0);
        while let Some(floor) = merge.floor() {
            read += merge.read_wave().iter().map(|run| run.positions.len()).sum::<usize>();
            most_waiting = most_waiting.max(read - times.partition_point(|&time| time < floor));
        }
        assert!(most_waiting < times.len() / 2, "{most_waiting}");
    }
}
