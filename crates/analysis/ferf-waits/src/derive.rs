//! Makes a recording whose samples are pieces of threads' time, with nanoseconds for their periods.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter};

use ferf_data::attr::{event_type, flag, sample_type as field, software};
use ferf_data::feature::{EventDescription, Feature, id};
use ferf_data::write::{Form, Stream, Writer};
use ferf_data::{Attr, Header, context, kind};
use foldhash::HashMap;

use crate::intake::Chain;
use crate::model::Tick;
use crate::{Marker, Model, Piece, State, Thread, Waker};

/// The event of running and waiting.
pub const WALL_EVENT: &str = "wall time";
/// The event of what ended each wait. Its sample has the wait's length, and the same `addr` as the wait's sample.
pub const WAKER_EVENT: &str = "waker";

/// How many slices of time are told apart when pieces are merged.
const SLICES: u64 = 1024;
/// The features that say nothing about the original's events or layout.
const KEPT: [u32; 12] = [
    id::BUILD_ID,
    id::HOSTNAME,
    id::OSRELEASE,
    id::VERSION,
    id::ARCH,
    id::NRCPUS,
    id::CPUDESC,
    id::CMDLINE,
    id::CPU_TOPOLOGY,
    id::CLOCK_DATA,
    id::E_MACHINE,
    id::SAMPLE_TIME,
];

/// What the samples stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A thread's time with one stack in a short slice of the recording. It is the smallest.
    Slices,
    /// One wait each, with a sample of its waker, and one tick of the clock each.
    Waits,
    /// All of a thread's waits with one stack and one waker, and that waker. Running is left out.
    Pairs,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    thread: u32,
    chain: Chain,
    marker: Option<Marker>,
    cpu: u32,
    waker: Option<Waker>,
    /// Only samples that agree in this are merged.
    period_of_time: (usize, usize),
}

struct Sample {
    key: Key,
    time: u64,
    weight: u64,
    /// When its waker acted.
    woken: u64,
}

/// Adds pieces up.
struct Sampler<'a> {
    model: &'a Model,
    detail: Detail,
    /// Where slices begin.
    bounds: Vec<u64>,
    samples: Vec<Sample>,
    merged: HashMap<Key, usize>,
    /// By thread and tick: how long the thread ran since its tick before. The last is the time after its last tick.
    covered: HashMap<u32, Vec<u64>>,
}

fn time_between_ticks(thread: &Thread) -> Vec<u64> {
    let mut covered = vec![0; thread.ticks.len() + 1];
    for span in thread.spans.iter().filter(|span| span.state == State::Running) {
        each_part(&thread.ticks, span.start, span.end, |tick, _, length| covered[tick] += length);
    }
    covered
}

/// Cuts a time at the ticks. Each part goes with the index of the first tick at or after its end.
fn each_part(ticks: &[Tick], mut start: u64, end: u64, mut take: impl FnMut(usize, u64, u64)) {
    let mut next = ticks.partition_point(|tick| tick.time <= start);
    while start < end {
        let until = ticks.get(next).map_or(end, |tick| tick.time.min(end));
        take(next, start, until - start);
        (start, next) = (until, next + 1);
    }
}

impl Sampler<'_> {
    fn add(&mut self, mut key: Key, time: u64, weight: u64, is_alone: bool) {
        let names =
            self.model.threads[key.thread as usize].renamed.partition_point(|&renamed| renamed <= time);
        key.period_of_time = (if is_alone { !self.samples.len() } else { key.period_of_time.0 }, names);
        match *self.merged.entry(key).or_insert(self.samples.len()) {
            index if index < self.samples.len() => self.samples[index].weight += weight,
            _ => self.samples.push(Sample { key, time, weight, woken: time + weight }),
        }
    }

    fn slice(&self, time: u64) -> usize {
        self.bounds.partition_point(|&bound| bound <= time)
    }

    fn add_tick(&mut self, thread: u32, index: usize, weight: u64) {
        let Tick { time, chain, cpu, .. } = self.model.threads[thread as usize].ticks[index];
        let period = if self.detail == Detail::Waits { index } else { self.slice(time) };
        self.add(
            Key { thread, chain, marker: None, cpu, waker: None, period_of_time: (period, 0) },
            time,
            weight,
            false,
        );
    }

    /// A tick stands for the running since the one before it. So running and waiting add up, however the clock drifts.
    /// Time that is too long for that was spent where the clock may not look, such as the kernel.
    fn add_running(&mut self, piece: &Piece) {
        let thread = &self.model.threads[piece.thread as usize];
        each_part(&thread.ticks, piece.start, piece.end, |index, start, length| {
            let covered = self.covered.entry(piece.thread).or_insert_with(|| time_between_ticks(thread))
                [index]
                .max(length);
            let mut sampled = 0;
            if let Some(index) = thread.ticks.len().checked_sub(1).map(|last| last.min(index)) {
                let weight = thread.ticks[index].weight;
                let believed = if covered <= weight.saturating_mul(2) { covered } else { weight };
                sampled = (u128::from(length) * u128::from(believed) / u128::from(covered.max(1))) as u64;
                self.add_tick(piece.thread, index, sampled);
            }
            self.add_marked(piece, Marker::Unsampled, start, start + length - sampled);
        });
    }

    fn add_marked(&mut self, piece: &Piece, marker: Marker, mut start: u64, end: u64) {
        let is_blocked = piece.span.state.is_blocked() && self.detail != Detail::Slices;
        let waker = is_blocked.then(|| piece.span.waker.unwrap_or(Waker::Source(Marker::Unrecorded)));
        while start < end {
            let slice = self.slice(start);
            let until = self.bounds.get(slice).map_or(end, |&bound| bound.min(end));
            let (thread, chain, cpu) = (piece.thread, piece.span.chain, piece.span.cpu);
            let key = Key { thread, chain, marker: Some(marker), cpu, waker, period_of_time: (slice, 0) };
            self.add(key, start, until - start, self.detail == Detail::Waits && marker != Marker::Unsampled);
            start = until;
        }
    }
}

impl Model {
    /// Writes `pieces` to a nameless file. `header` is the original's. No sample reaches across one of the times in
    /// `cuts`, so a filter by those is exact.
    pub fn recording(
        &self,
        pieces: &[Piece],
        detail: Detail,
        cuts: &[u64],
        header: &Header,
    ) -> io::Result<File> {
        let step = (self.end - self.start).div_ceil(SLICES).max(1);
        let grid = (1..SLICES)
            .map(|slice| self.start.saturating_add(slice * step))
            .filter(|_| detail == Detail::Slices);
        let mut bounds = Vec::from_iter(grid.chain(cuts.iter().copied()));
        bounds.sort_unstable();
        let mut sampler = Sampler {
            model: self,
            detail,
            bounds,
            samples: Vec::new(),
            merged: HashMap::default(),
            covered: HashMap::default(),
        };
        for piece in pieces.iter().filter(|piece| detail != Detail::Pairs || piece.span.state.is_blocked()) {
            let marker = match piece.span.state {
                State::Running => {
                    sampler.add_running(piece);
                    continue;
                }
                State::Runnable => Marker::ForCpu,
                State::InIo => Marker::ForIo,
                State::Asleep => Marker::Asleep,
                State::Unknown | State::Gone => Marker::Lost,
            };
            sampler.add_marked(piece, marker, piece.start, piece.end);
        }
        // Without switches, all that is known of a thread is its ticks.
        if detail != Detail::Pairs && self.threads.iter().all(|thread| thread.spans.is_empty()) {
            for (number, thread) in (0..).zip(&self.threads) {
                thread
                    .ticks
                    .iter()
                    .enumerate()
                    .for_each(|(index, tick)| sampler.add_tick(number, index, tick.weight));
            }
        }
        self.write(&sampler.samples, detail != Detail::Slices, header)
    }

    fn write(&self, samples: &[Sample], has_wakers: bool, header: &Header) -> io::Result<File> {
        let attr = Attr {
            kind: event_type::SOFTWARE,
            config: software::TASK_CLOCK,
            sample_period: header.events.iter().find_map(|event| event.attr.interval()).unwrap_or(1_000_000),
            sample_type: field::IDENTIFIER
                | field::IP
                | field::TID
                | field::TIME
                | field::ADDR
                | field::CPU
                | field::PERIOD
                | field::CALLCHAIN,
            flags: flag::SAMPLE_ID_ALL,
            sample_max_stack: u16::MAX,
            ..Attr::default()
        };
        let names = [WALL_EVENT, WAKER_EVENT].into_iter().take(1 + usize::from(has_wakers));
        let events = Vec::from_iter(names.zip(1..).map(|(name, id)| EventDescription {
            attr: attr.clone(),
            name: name.into(),
            ids: vec![id],
        }));
        let kept = header.features.iter().filter(|feature| KEPT.contains(&feature.0));
        let mut features = BTreeMap::from_iter(kept.map(|(id, feature)| (id, feature.clone())));
        features.entry(id::SAMPLE_TIME).or_insert(Feature::SampleTimes { first: self.start, last: self.end });
        features.insert(id::EVENT_DESC, Feature::Events(events.clone()));

        let file = tempfile::tempfile()?;
        let stream = Stream::new(Box::new(BufWriter::with_capacity(1 << 18, file.try_clone()?)), None)?;
        let mut writer = Writer::begin(Form::File(file.try_clone()?), stream, &events, &BTreeMap::new())?;
        let mut out = Records { stream: writer.stream(), bytes: Vec::new() };
        for marker in Marker::ALL {
            let mut body = [
                &marker.address().to_ne_bytes()[..],
                &16u32.to_ne_bytes(),
                &[0; 4],
                marker.name().as_bytes(),
            ]
            .concat();
            body.resize((body.len() + 1).next_multiple_of(8), 0);
            out.sideband(kind::KSYMBOL, 0, &body, [0, 0], 0)?;
        }

        // Each sample, and each waker's, by its time.
        let of_wakers = samples
            .iter()
            .enumerate()
            .filter(|it| it.1.key.waker.is_some())
            .map(|(index, it)| (it.woken, index, true));
        let mut order = Vec::from_iter(
            samples.iter().enumerate().map(|(index, it)| (it.time, index, false)).chain(of_wakers),
        );
        order.sort_unstable();
        let mut sideband = self.sideband.iter().peekable();
        for (count, (time, index, is_waker)) in order.into_iter().enumerate() {
            while let Some(record) = sideband.next_if(|record| record.time <= time) {
                out.sideband(record.kind, record.misc, &record.body, record.ids, record.time)?;
            }
            let Sample { key, weight, .. } = samples[index];
            let (thread, chain, marker) = match key.waker.filter(|_| is_waker) {
                None => (Some(key.thread), key.chain, key.marker),
                Some(Waker::Thread(thread, chain)) => (Some(thread), chain, None),
                Some(Waker::Source(marker)) => (None, 0, Some(marker)),
            };
            let ids = thread
                .map_or([0, 0], |index| [self.threads[index as usize].pid, self.threads[index as usize].tid]);
            let marked = marker.map(|marker| [context::KERNEL, marker.address()]);
            let chain = [marked.as_ref().map_or(&[][..], |words| words), self.chains.get(chain)].concat();
            let link = if key.marker.is_some_and(Marker::is_wait) { index as u64 + 1 } else { 0 };
            out.sample([1 + u64::from(is_waker), time, link, key.cpu.into(), weight], ids, &chain)?;
            if count % 4096 == 4095 {
                out.record(kind::FINISHED_ROUND, 0, &[])?;
            }
        }
        writer.finish(&features).map(|_| file)
    }
}

/// Writes records as the attributes in [`Model::write`] lay them out.
struct Records<'a> {
    stream: &'a mut Stream,
    bytes: Vec<u8>,
}

fn word_of(ids: [i32; 2]) -> u64 {
    u64::from_ne_bytes(std::array::from_fn(|byte| ids[byte / 4].to_ne_bytes()[byte % 4]))
}

impl Records<'_> {
    fn record(&mut self, kind: u32, misc: u16, words: &[u64]) -> io::Result<()> {
        self.bytes.extend(words.iter().flat_map(|word| word.to_ne_bytes()));
        let size = u16::try_from(8 + self.bytes.len()).map_err(io::Error::other)?;
        self.stream.write(&[&kind.to_ne_bytes()[..], &misc.to_ne_bytes(), &size.to_ne_bytes()].concat())?;
        self.stream.write(&self.bytes).map(|()| self.bytes.clear())
    }

    fn sideband(&mut self, kind: u32, misc: u16, body: &[u8], ids: [i32; 2], time: u64) -> io::Result<()> {
        self.bytes.extend(body);
        self.bytes.resize(body.len().next_multiple_of(8), 0);
        self.record(kind, misc, &[word_of(ids), time, 0, 1])
    }

    fn sample(
        &mut self,
        [event, time, link, cpu, weight]: [u64; 5],
        ids: [i32; 2],
        chain: &[u64],
    ) -> io::Result<()> {
        const MOST_WORDS: usize = 8000;
        let (mode, ip) = match *chain {
            [context::KERNEL, ip, ..] => (1, ip),
            [_, ip, ..] => (2, ip),
            _ => (2, 0),
        };
        let is_cut = chain.len() > MOST_WORDS;
        let chain = [&chain[..chain.len().min(MOST_WORDS)], &[context::USER][..usize::from(is_cut)]].concat();
        let fixed =
            [event, ip, word_of(ids), time, link, word_of([cpu as i32, 0]), weight, chain.len() as u64];
        self.record(kind::SAMPLE, mode, &[&fixed[..], &chain].concat())
    }
}
