//! pprof's format: a gzipped protocol buffer. The numbers of fields are those of its `profile.proto`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use ferf_profile::Resolution;
use ferf_profile::{Binary, Cost, Kind, Numbered, ROOT, Series};
use ferf_profile::{Needs, Profile};
use ferf_profile::{printable, put_varint};

/// What [`write`] needs.
pub const NEEDS: Needs = Needs { resolution: Resolution::None, has_places: true };

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn number(mut self, field: u64, value: impl Into<u64>) -> Message {
        put_varint(&mut self.0, field << 3);
        put_varint(&mut self.0, value.into());
        self
    }

    fn bytes(mut self, field: u64, bytes: &[u8]) -> Message {
        put_varint(&mut self.0, field << 3 | 2);
        put_varint(&mut self.0, bytes.len() as u64);
        self.0.extend(bytes);
        self
    }

    fn packed(self, field: u64, values: impl Iterator<Item = u64>) -> Message {
        let mut bytes = Vec::new();
        values.for_each(|value| put_varint(&mut bytes, value));
        self.bytes(field, &bytes)
    }
}

fn message() -> Message {
    Message::default()
}

struct Writer<'a, W: Write> {
    profile: &'a Profile,
    out: io::BufWriter<GzEncoder<W>>,
    strings: Numbered<String>,
    /// The functions of each, innermost first: all but the last were inlined.
    locations: Numbered<Vec<u32>>,
}

/// Writes every series, each as a count of samples and as their weight. Threads are labels.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let out = io::BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::new(2)));
    let mut writer = Writer { profile, out, strings: Numbered::default(), locations: Numbered::default() };
    writer.string("");
    writer.put_types()?;
    writer.put_samples()?;
    writer.put_code()?;
    for text in writer.strings.iter() {
        writer.out.write_all(&message().bytes(6, text.as_bytes()).0)?;
    }
    writer.out.into_inner()?.finish().map(drop)
}

/// The program in which most was spent, which must be the first mapping. If no frame is a program's, the name of
/// the costliest thread stands for it.
fn main_binary(profile: &Profile) -> Binary {
    let is_program = |binary: &&Binary| {
        let is_library = binary.file_name().split(|&byte| byte == b'.').skip(1).any(|part| part == b"so");
        binary.path.starts_with(b"/") && !is_library && !binary.path.ends_with(b".map")
    };
    // The outermost program on the way to each node.
    let (mut programs, mut totals) = (Vec::<Option<&Binary>>::new(), BTreeMap::<&Binary, u64>::new());
    for (node, cost) in profile.nodes.iter().zip(profile.own_costs(false)) {
        let function = &profile.functions[node.function as usize];
        let own = function.binary.as_deref().filter(|_| function.kind == Kind::User).filter(is_program);
        programs.push(programs.get(node.parent as usize).copied().flatten().or(own));
        if let Some(&Some(program)) = programs.last() {
            *totals.entry(program).or_default() += cost.count;
        }
    }
    if let Some((program, _)) = totals.into_iter().max_by_key(|total| total.1) {
        return Binary { path: program.path.clone(), build_id: program.build_id.clone() };
    }
    let costliest = profile.cells.iter().max_by_key(|cell| cell.1.count);
    let name = costliest.map(|(key, _)| profile.function(profile.threads[key.thread as usize].node).label());
    Binary { path: name.unwrap_or_default().into(), build_id: Vec::new() }
}

impl<W: Write> Writer<'_, W> {
    fn string(&mut self, text: &str) -> u32 {
        self.strings.number(text.to_owned())
    }

    fn put(&mut self, field: u64, part: Message) -> io::Result<()> {
        self.out.write_all(&message().bytes(field, &part.0).0)
    }

    fn put_types(&mut self) -> io::Result<()> {
        let profile = self.profile;
        for (index, series) in profile.series.iter().enumerate() {
            let name = series.label();
            let samples = if index == 0 { "samples".into() } else { format!("{name} samples") };
            for (name, unit) in
                [(&samples, "count"), (&name, if series.is_time { "nanoseconds" } else { "count" })]
            {
                let kind = message().number(1, self.string(name)).number(2, self.string(unit));
                self.put(1, kind)?;
            }
        }
        let default = self.string(&profile.series.first().map(Series::label).unwrap_or_default());
        let facts =
            message().number(9, profile.began.unwrap_or(0)).number(10, profile.duration).number(14, default);
        let comments = profile.loss().map(|loss| self.string(&loss));
        self.out.write_all(&comments.into_iter().fold(facts, |facts, comment| facts.number(13, comment)).0)
    }

    fn put_samples(&mut self) -> io::Result<()> {
        let profile = self.profile;
        // For each node: its location's id, and the node of that location's caller.
        let mut steps = vec![None; profile.nodes.len()];
        let [name_key, pid_key, tid_key] = ["thread", "pid", "tid"].map(|key| self.string(key));
        for &(key, Cost { count, weight }) in &profile.cells {
            let thread = profile.threads[key.thread as usize];
            let mut node = key.node;
            let locations = std::iter::from_fn(|| {
                (node != thread.node && node != ROOT).then(|| {
                    let (id, caller) = *steps[node as usize].get_or_insert_with(|| self.location(node));
                    node = caller;
                    id
                })
            });
            let value = |column| match (column / 2 == usize::from(key.series), column % 2) {
                (false, _) => 0,
                (true, 0) => count,
                (true, _) => weight.min(i64::MAX as u64),
            };
            let sample = message().packed(1, locations).packed(2, (0..2 * profile.series.len()).map(value));
            let name = self.string(&profile.function(thread.node).label());
            let id = |key, id: i32| message().number(1, key).number(3, i64::from(id) as u64);
            let labels = [
                message().number(1, name_key).number(2, name),
                id(pid_key, thread.pid),
                id(tid_key, thread.tid),
            ];
            self.put(2, labels.iter().fold(sample, |sample, label| sample.bytes(3, &label.0)))?;
        }
        Ok(())
    }

    fn location(&mut self, leaf: u32) -> (u64, u32) {
        let (profile, mut functions, mut caller) = (self.profile, Vec::new(), ROOT);
        for node in profile.stack(leaf) {
            functions.push(profile.nodes[node as usize].function);
            caller = profile.nodes[node as usize].parent;
            if !profile.function(node).kind.is_inlined() {
                break;
            }
        }
        (u64::from(self.locations.number(functions)) + 1, caller)
    }

    /// Locations, binaries and functions.
    fn put_code(&mut self) -> io::Result<()> {
        let main = main_binary(self.profile);
        let (profile, mut binaries) = (self.profile, Numbered::<&Binary>::default());
        binaries.number(&main);
        // By the strings of their names and files, and by their binaries.
        let mut named = Numbered::<(u32, u32, u32)>::default();
        for (functions, id) in std::mem::take(&mut self.locations).iter().zip(1u64..) {
            let innermost = &profile.functions[functions[0] as usize];
            let mapping = innermost.binary.as_deref().map_or(0, |binary| binaries.number(binary) + 1);
            let address = innermost.place.as_ref().map_or(0, |place| place.offset);
            let mut location = message().number(1, id).number(2, mapping).number(3, address);
            for function in functions.iter().map(|&function| &profile.functions[function as usize]) {
                let (file, line) = function.line().unwrap_or_default();
                let id =
                    named.number((self.string(&function.label()), self.string(&printable(file)), mapping))
                        + 1;
                location = location.bytes(4, &message().number(1, id).number(2, line).0);
            }
            self.put(4, location)?;
        }
        for (binary, id) in binaries.iter().zip(1u64..) {
            let build_id: String = binary.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
            let (path, build_id) = (self.string(&printable(&binary.path)), self.string(&build_id));
            // Addresses are offsets, so it starts at 0. It has all its names, so pprof need not look for the file.
            let mapping =
                message().number(1, id).number(3, i64::MAX as u64).number(5, path).number(6, build_id);
            self.put(3, (7..=10).fold(mapping, |mapping, has| mapping.number(has, true)))?;
        }
        for (&(name, file, _), id) in named.iter().zip(1u64..) {
            self.put(5, message().number(1, id).number(2, name).number(4, file))?;
        }
        Ok(())
    }
}
