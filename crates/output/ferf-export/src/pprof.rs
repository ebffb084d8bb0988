//! pprof's format: a gzipped protocol buffer.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ferf_profile::tree::ROOT;
use ferf_profile::{Binary, CallTree, Cost, Detail, Kind, Series, printable};
use ferf_stacks::Numbered;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::proto::Stream;
use crate::proto::pprof::{Function, Label, Line, Location, Mapping, Profile as Part, Sample, ValueType};

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail { threads: true, ..Detail::LINES };

struct Writer<'a, W: Write> {
    profile: &'a CallTree,
    stream: Stream<io::BufWriter<GzEncoder<W>>>,
    strings: Numbered<String>,
    /// The functions of each, innermost first: all but the last were inlined.
    locations: Numbered<Vec<u32>>,
}

/// Writes every series, each as a count of samples and as their weight. Threads are labels.
pub fn write(profile: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let out = io::BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::new(2)));
    let mut writer = Writer {
        profile,
        stream: Stream::new(out),
        strings: Numbered::default(),
        locations: Numbered::default(),
    };
    writer.string("");
    writer.put_types()?;
    writer.put_samples()?;
    writer.put_code()?;
    for text in writer.strings.iter() {
        writer.stream.put(Part { string_table: Some(text.clone()), ..Part::default() })?;
    }
    writer.stream.out.into_inner()?.finish().map(drop)
}

/// The program in which most was spent, which must be the first mapping. If no frame is a program's, the name of
/// the costliest thread stands for it.
fn main_binary(profile: &CallTree) -> Binary {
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

impl<W: Write> Writer<'_, W> {
    fn string(&mut self, text: &str) -> u32 {
        self.strings.number(text.to_owned())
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
        self.stream.put(part)
    }

    fn put_samples(&mut self) -> io::Result<()> {
        let profile = self.profile;
        // For each node: its location's id, and the node of that location's caller.
        let mut steps = vec![None; profile.nodes.len()];
        let [name_key, pid_key, tid_key] = ["thread", "pid", "tid"].map(|key| self.string(key));
        for &(key, Cost { count, weight }) in &profile.cells {
            let thread = profile.threads[key.thread as usize];
            let mut sample = Sample { value: vec![0; 2 * profile.series.len()], ..Sample::default() };
            let column = 2 * usize::from(key.series);
            sample.value[column] = count;
            sample.value[column + 1] = weight.min(i64::MAX as u64);
            let mut node = key.node;
            while node != thread.node && node != ROOT {
                let (id, caller) = *steps[node as usize].get_or_insert_with(|| self.location(node));
                sample.location_id.push(id);
                node = caller;
            }
            sample.label = vec![
                Label { key: name_key, str: self.string(&profile.function(thread.node).label()), num: None },
                Label { key: pid_key, str: 0, num: Some(thread.pid.into()) },
                Label { key: tid_key, str: 0, num: Some(thread.tid.into()) },
            ];
            self.stream.put(Part { sample: Some(sample), ..Part::default() })?;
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
            let mut location = Location { id, mapping_id: mapping, address, line: Vec::new() };
            for function in functions.iter().map(|&function| &profile.functions[function as usize]) {
                let (file, line) = function.line().unwrap_or_default();
                let key = (self.string(&function.label()), self.string(&printable(file)), mapping);
                location.line.push(Line { function_id: named.number(key) + 1, line });
            }
            self.stream.put(Part { location: Some(location), ..Part::default() })?;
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
            self.stream.put(Part { mapping: Some(mapping), ..Part::default() })?;
        }
        for (&(name, filename, _), id) in named.iter().zip(1u64..) {
            self.stream.put(Part { function: Some(Function { id, name, filename }), ..Part::default() })?;
        }
        Ok(())
    }
}
