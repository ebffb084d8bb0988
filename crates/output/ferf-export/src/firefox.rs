//! The Firefox Profiler's processed format, which profiler.firefox.com opens.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ferf_profile::tree::{Key, Thread};
use ferf_profile::{CallTree, Cost, Detail, Kind, Slicing, printable};
use ferf_stacks::Numbered;
use foldhash::HashMap;
use fxprof_processed_profile as fx;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail { threads: true, slicing: Slicing::Every(1), ..Detail::LINES };

/// The same for elapsed time. A long wait is a sample in each slice, so a range that is chosen in the viewer cuts it.
pub const ELAPSED_DETAIL: Detail = Detail { slicing: Slicing::AtMost(1024), ..DETAIL };

/// For events that do not tick with time.
const NOMINAL_INTERVAL: u64 = 1_000_000;

/// Writes the first series, with a track for each thread. `title` names the profile.
///
/// The viewer counts whole samples. So a sample weighs its period, and a wait its length, in units of [`unit_of`].
pub fn write(profile: &CallTree, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let series = profile.series.first();
    let interval = series.and_then(|series| series.measure.interval).unwrap_or(NOMINAL_INTERVAL);
    let began = fx::ReferenceTimestamp::from_millis_since_unix_epoch(profile.began.unwrap_or(0) as f64 / 1e6);
    let title = profile.loss().map_or(title.to_owned(), |loss| format!("{title} ({loss})"));
    let mut writer =
        Writer::new(profile, fx::Profile::new(&title, began, fx::SamplingInterval::from_nanos(interval)));

    let mut cells = Vec::from_iter(profile.cells.iter().filter(|(key, _)| key.series == 0));
    cells.sort_by_key(|(key, _)| key.slice);
    let is_sample = |key: &Key| profile.function(key.node).kind != Kind::Wait;
    let unit =
        unit_of(cells.iter().filter(|(key, _)| is_sample(key)).map(|&&(_, cost)| cost)).unwrap_or(interval);
    for (key, cost) in cells {
        let time = fx::Timestamp::from_nanos_since_reference(key.slice * profile.slice_length);
        let track = writer.track(profile.threads[key.thread as usize], time);
        let stack = writer.stack(track, key.node);
        let owed = writer.tracks[track].owed.entry(key.node).or_insert(unit / 2);
        let due = owed.saturating_add(cost.weight);
        *owed = due % unit;
        let weight = due / unit;
        let running = match profile.function(key.node).kind {
            Kind::Wait => 0,
            _ if series.is_some_and(|series| series.is_time()) => cost.weight,
            _ => interval,
        };
        if weight != 0 {
            let (weight, running) =
                (weight.try_into().unwrap_or(i32::MAX), fx::CpuDelta::from_nanos(running));
            writer.target.add_sample(writer.tracks[track].handle, time, stack, running, weight);
        }
    }
    let text = serde_json::to_string(&writer.target)?;
    let mut file: Object = serde_json::from_str(&text)?;
    let threads: Vec<Object> = serde_json::from_str(file["threads"].get())?;
    let threads =
        threads.into_iter().map(|thread| with_places(profile, thread)).collect::<Result<Vec<_>, _>>()?;
    let threads = to_raw_value(&threads)?;
    file.insert("threads", &threads);
    Ok(serde_json::to_writer(out, &file)?)
}

/// A JSON object whose values stay text.
type Object<'a> = BTreeMap<&'a str, &'a RawValue>;

/// The crate that writes the file has no lines. So each frame's label is its number in the profile, and this gives
/// it its function, address and line.
fn with_places(profile: &CallTree, thread: Object) -> serde_json::Result<Box<RawValue>> {
    let table = |name: &str| serde_json::from_str::<Value>(thread[name].get());
    let (labels, old, mut frames) = (table("stringArray")?, table("funcTable")?, table("frameTable")?);
    let (mut strings, mut functions) = (Numbered::<String>::default(), Numbered::default());
    for row in 0..frames["length"].as_u64().unwrap_or(0) as usize {
        let index = |value: &Value| value.as_u64().unwrap_or(0) as usize;
        let label = labels[index(&old["name"][index(&frames["func"][row])])].as_str();
        let function = &profile.functions[label.and_then(|label| label.parse().ok()).unwrap_or(0)];
        let file = function.line().map(|(file, _)| strings.number(printable(file).into_owned()));
        frames["func"][row] = functions.number((strings.number(function.label()), file)).into();
        frames["line"][row] = function.line().map(|(_, line)| line).into();
        frames["address"][row] = function.place.as_ref().map_or(-1, |place| place.offset as i64).into();
    }
    let (count, (names, files)): (_, (Vec<_>, Vec<_>)) = (functions.len(), functions.iter().copied().unzip());
    let (no, unknown) = (vec![false; count], vec![Value::Null; count]);
    let functions = json!({
        "length": count, "name": names, "fileName": files, "resource": vec![-1; count],
        "isJS": no, "relevantForJS": no, "lineNumber": unknown, "columnNumber": unknown,
    });
    let tables = [to_raw_value(&strings[..])?, to_raw_value(&functions)?, to_raw_value(&frames)?];
    let mut thread: Object = thread;
    thread.extend(
        ["stringArray", "funcTable", "frameTable"].into_iter().zip(tables.iter().map(|table| &**table)),
    );
    to_raw_value(&thread)
}

/// The period of the samples if all have the same, so that each weighs 1. Otherwise a hundredth of their mean.
fn unit_of(costs: impl Iterator<Item = Cost> + Clone) -> Option<u64> {
    let total: Cost = costs.clone().sum();
    let mean = total.weight.checked_div(total.count)?;
    let is_fixed = costs.into_iter().all(|cost| Some(cost.weight) == cost.count.checked_mul(mean));
    Some(if is_fixed { mean } else { mean / 100 }.max(1))
}

struct Track {
    handle: fx::ThreadHandle,
    /// The node with its latest name.
    name: u32,
    /// By node: the weight that has not come to a whole unit yet.
    owed: HashMap<u32, u64>,
    stacks: HashMap<u32, fx::StackHandle>,
}

struct Writer<'a> {
    profile: &'a CallTree,
    target: fx::Profile,
    /// By [`Kind`].
    categories: [fx::CategoryPairHandle; 8],
    processes: HashMap<i32, fx::ProcessHandle>,
    numbers: HashMap<(i32, i32), usize>,
    tracks: Vec<Track>,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a CallTree, mut target: fx::Profile) -> Writer<'a> {
        target.set_symbolicated(true);
        let user = target.add_category("User", fx::CategoryColor::Yellow);
        let kernel = target.add_category("Kernel", fx::CategoryColor::Orange);
        let wait = target.add_category("Waiting", fx::CategoryColor::Blue);
        let [in_user, in_kernel] = [user, kernel].map(|category| target.add_subcategory(category, "Inlined"));
        let other = fx::CategoryHandle::OTHER.into();
        let categories = [other, user.into(), kernel.into(), in_user, in_kernel, other, other, wait.into()];
        let (processes, numbers) = Default::default();
        Writer { profile, target, categories, processes, numbers, tracks: Vec::new() }
    }

    /// A track has the last name of its thread.
    fn track(&mut self, Thread { pid, tid, node }: Thread, time: fx::Timestamp) -> usize {
        let name = || self.profile.function(node).label();
        let process =
            *self.processes.entry(pid).or_insert_with(|| self.target.add_process(&name(), pid as u32, time));
        let number = *self.numbers.entry((pid, tid)).or_insert_with(|| {
            let handle = self.target.add_thread(process, tid as u32, time, pid == tid);
            self.tracks.push(Track { handle, name: 0, owed: HashMap::default(), stacks: HashMap::default() });
            self.tracks.len() - 1
        });
        let track = &mut self.tracks[number];
        if std::mem::replace(&mut track.name, node) != node {
            self.target.set_thread_name(track.handle, &name());
            if pid == tid {
                self.target.set_process_name(process, &name());
            }
        }
        number
    }

    fn stack(&mut self, track: usize, leaf: u32) -> Option<fx::StackHandle> {
        let (profile, track) = (self.profile, &mut self.tracks[track]);
        let (mut stack, mut new) = (None, Vec::new());
        for node in profile.stack(leaf).filter(|&node| profile.function(node).kind != Kind::Thread) {
            stack = track.stacks.get(&node).copied();
            if stack.is_some() {
                break;
            }
            new.push(node);
        }
        for node in new.into_iter().rev() {
            let function = profile.function(node);
            let frame = fx::FrameInfo {
                frame: fx::Frame::Label(
                    self.target.intern_string(&profile.nodes[node as usize].function.to_string()),
                ),
                category_pair: self.categories[function.kind as usize],
                flags: fx::FrameFlags::empty(),
            };
            let frame = self.target.intern_frame(track.handle, frame);
            let child = self.target.intern_stack(track.handle, stack, frame);
            track.stacks.insert(node, child);
            stack = Some(child);
        }
        stack
    }
}
