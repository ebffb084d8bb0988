//! pprof's format: a gzipped protocol buffer.

use std::io::{self, Write};

use ferf_profile::tree::{Node, ROOT};
use ferf_profile::{Binary, CallTree, Cost, Detail, Kind, Series, printable};
use ferf_stacks::Numbered;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;

use crate::proto::Stream;
use crate::proto::pprof::{Function, Label, Line, Mapping, Profile as Part, Sample, ValueType};
use crate::relay::write_from_thread;
use crate::texts::{FrameTexts, Texts};

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail { threads: true, ..Detail::LINES };

struct Writer<'a, W: Write> {
    profile: &'a CallTree,
    stream: Stream<W>,
    texts: Texts,
    /// The table of strings. Each is the number of one of `texts`.
    strings: Numbered<u32>,
    /// A node that ends in each location.
    locations: Vec<u32>,
    /// By function: the id of the location that has no other, or 0.
    plain_locations: Vec<u32>,
    /// The ids of the others, by their functions from the innermost.
    inlined_locations: HashMap<Vec<u32>, u32>,
}

/// Writes every series, each as a count of samples and as their weight. Threads are labels.
pub fn write(profile: &CallTree, jobs: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut packed = GzEncoder::new(out, Compression::new(2));
    write_from_thread(&mut packed, jobs, |out| encode(profile, out))?;
    packed.finish().map(drop)
}

fn encode(profile: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer {
        profile,
        stream: Stream::new(io::BufWriter::with_capacity(1 << 16, out)),
        texts: Texts::of(profile),
        strings: Numbered::default(),
        locations: Vec::new(),
        plain_locations: vec![0; profile.functions.len()],
        inlined_locations: HashMap::default(),
    };
    writer.string("");
    writer.put_types()?;
    writer.put_samples()?;
    writer.put_code()?;
    for &text in writer.strings.iter() {
        writer
            .stream
            .put(&Part { string_table: Some(writer.texts.all[text as usize].clone()), ..Part::default() })?;
    }
    Ok(writer.stream.out.into_inner().map(drop)?)
}

/// The program in which most was spent, which must be the first mapping. If no frame is a program's, the name of
/// the costliest thread stands for it.
fn main_binary(profile: &CallTree) -> Binary {
    let is_program = |binary: &&Binary| {
        let is_library = binary.file_name().split(|&byte| byte == b'.').skip(1).any(|part| part == b"so");
        binary.path.starts_with(b"/") && !is_library && !binary.path.ends_with(b".map")
    };
    let mut binaries = Numbered::<&Binary>::default();
    let mut program_of_function = Vec::with_capacity(profile.functions.len());
    for places in profile.functions.chunk_by(ferf_profile::Function::is_same_but_for_place) {
        let own = places[0].binary.as_deref().filter(|_| places[0].kind == Kind::User).filter(is_program);
        program_of_function.extend(std::iter::repeat_n(own.map(|own| binaries.number(own)), places.len()));
    }
    // The outermost program on the way to each node.
    let mut programs = Vec::<Option<u32>>::with_capacity(profile.nodes.len());
    let mut counts = vec![0; binaries.len()];
    for (node, cost) in profile.nodes.iter().zip(profile.own_costs(false)) {
        let outer = programs.get(node.parent as usize).copied().flatten();
        let program = outer.or(program_of_function[node.function as usize]);
        if let Some(program) = program {
            counts[program as usize] += cost.count;
        }
        programs.push(program);
    }
    if let Some((_, program)) = counts.into_iter().zip(binaries.iter()).max() {
        return Binary {
            path: program.path.clone(),
            short_name: Vec::new(),
            build_id: program.build_id.clone(),
        };
    }
    let costliest = profile.cells.iter().max_by_key(|cell| cell.1.count);
    let name = costliest.map(|(key, _)| profile.function(profile.threads[key.thread as usize].node).label());
    Binary { path: name.unwrap_or_default().into(), short_name: Vec::new(), build_id: Vec::new() }
}

/// From `leaf` outwards: all but the last are of inlined functions.
fn nodes_of_location(profile: &CallTree, leaf: u32) -> impl Iterator<Item = Node> {
    let is_inlined = |node: &Node| profile.functions[node.function as usize].kind.is_inlined();
    let outer = move |node: &Node| is_inlined(node).then(|| profile.nodes[node.parent as usize]);
    std::iter::successors(Some(profile.nodes[leaf as usize]), outer)
}

impl<W: Write> Writer<'_, W> {
    fn string(&mut self, text: &str) -> u32 {
        self.strings.number(self.texts.all.number(text.to_owned()))
    }

    fn put_types(&mut self) -> io::Result<()> {
        let profile = self.profile;
        let mut part = Part::default();
        for (index, series) in profile.series.iter().enumerate() {
            let name = series.label();
            let samples = if index == 0 { "samples".into() } else { format!("{name} samples") };
            for (name, unit) in
                [(&samples, "count"), (&name, if series.is_time() { "nanoseconds" } else { "count" })]
            {
                part.sample_type.push(ValueType { r#type: self.string(name), unit: self.string(unit) });
            }
        }
        part.time_nanos = profile.began.unwrap_or(0);
        part.duration_nanos = profile.duration;
        part.default_sample_type =
            self.string(&profile.series.first().map(Series::label).unwrap_or_default());
        part.comment = profile.loss().map(|loss| self.string(&loss));
        self.stream.put(&part)
    }

    fn put_samples(&mut self) -> io::Result<()> {
        let profile = self.profile;
        // For each node: its location's id or 0, and the node of that location's caller.
        let mut steps = vec![(0, ROOT); profile.nodes.len()];
        let [name_key, pid_key, tid_key] = ["thread", "pid", "tid"].map(|key| self.string(key));
        let mut part = Part::default();
        for &(key, Cost { count, weight }) in &profile.cells {
            let thread = profile.threads[key.thread as usize];
            let Sample { location_id, value, label } = part.sample.get_or_insert_default();
            value.clear();
            value.resize(2 * profile.series.len(), 0);
            let column = 2 * usize::from(key.series);
            value[column] = count;
            value[column + 1] = weight.min(i64::MAX as u64);
            location_id.clear();
            let mut node = key.node;
            while node != thread.node && node != ROOT {
                if steps[node as usize].0 == 0 {
                    steps[node as usize] = self.location(node);
                }
                let (id, caller) = steps[node as usize];
                location_id.push(id);
                node = caller;
            }
            let name = self.texts.of_frames[profile.nodes[thread.node as usize].function as usize].label;
            label.clear();
            label.extend([
                Label { key: name_key, str: self.strings.number(name), num: None },
                Label { key: pid_key, str: 0, num: Some(thread.pid.into()) },
                Label { key: tid_key, str: 0, num: Some(thread.tid.into()) },
            ]);
            self.stream.put(&part)?;
        }
        Ok(())
    }

    /// The id of the location that ends at `leaf`, and the node of its caller.
    fn location(&mut self, leaf: u32) -> (u32, u32) {
        let profile = self.profile;
        let mut outermost = profile.nodes[leaf as usize];
        let id = if profile.function(leaf).kind.is_inlined() {
            let nodes = nodes_of_location(profile, leaf).inspect(|&node| outermost = node);
            self.inlined_locations.entry(nodes.map(|node| node.function).collect()).or_default()
        } else {
            &mut self.plain_locations[outermost.function as usize]
        };
        if *id == 0 {
            self.locations.push(leaf);
            *id = self.locations.len() as u32;
        }
        (*id, outermost.parent)
    }

    /// Locations, binaries and functions.
    fn put_code(&mut self) -> io::Result<()> {
        let main = main_binary(self.profile);
        let (profile, mut binaries) = (self.profile, Numbered::<&Binary>::default());
        binaries.number(&main);
        // By the strings of their names and files, and by their binaries.
        let mut named = Numbered::<(u32, u32, u32)>::default();
        let no_file = self.texts.all.number(String::new());
        // By the address of a binary, which spares hashing its path for each location.
        let mut mappings = HashMap::<*const Binary, u32>::default();
        let mut part = Part::default();
        for (&leaf, id) in self.locations.iter().zip(1u64..) {
            let innermost = profile.function(leaf);
            let mapping = innermost
                .binary
                .as_deref()
                .map_or(0, |binary| *mappings.entry(binary).or_insert_with(|| binaries.number(binary) + 1));
            let location = part.location.get_or_insert_default();
            location.id = id;
            location.mapping_id = mapping;
            location.address = innermost.offset().unwrap_or(0);
            location.line.clear();
            for node in nodes_of_location(profile, leaf) {
                let FrameTexts { label, file } = self.texts.of_frames[node.function as usize];
                let key = (self.strings.number(label), self.strings.number(file.unwrap_or(no_file)), mapping);
                let (_, line) = profile.functions[node.function as usize].line().unwrap_or_default();
                location.line.push(Line { function_id: named.number(key) + 1, line });
            }
            self.stream.put(&part)?;
        }
        for (binary, id) in binaries.iter().zip(1u64..) {
            let build_id: String = binary.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
            // Addresses are offsets, so it starts at 0. It has all its names, so pprof need not look for the file.
            let mapping = Mapping {
                id,
                memory_limit: i64::MAX as u64,
                filename: self.string(&printable(&binary.path)),
                build_id: self.string(&build_id),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            };
            self.stream.put(&Part { mapping: Some(mapping), ..Part::default() })?;
        }
        for (&(name, filename, _), id) in named.iter().zip(1u64..) {
            self.stream.put(&Part { function: Some(Function { id, name, filename }), ..Part::default() })?;
        }
        Ok(())
    }
}
