//! Every tracepoint of the running kernel, with made-up payloads, printed by perf and by us.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use ferf_tracepoint::{FieldKind, NoKernelNames, Tracepoint, TracingData, TracingDataBuilder};

const TRACEFS: &str = "/sys/kernel/tracing";
const PAYLOADS_EACH: u64 = 6;

/// Tracepoints whose operators or signs perf reads against the rules of C (see `render.rs`), and those
/// whose format it cannot parse for a tab inside a string.
const MISREAD: [&str; 6] = [
    "timer:timer_start",
    "kmem:mm_page_alloc_extfrag",
    "xfs:xfs_exch",
    "btrfs:raid56_",
    "maple_tree:",
    "kvm:kvm_pvclock_update",
];

/// The header files give nothing to a second `read`.
fn read_at_once(path: &Path) -> Vec<u8> {
    let mut contents = vec![0; 4096];
    let size = fs::File::open(path).unwrap().read(&mut contents).unwrap();
    contents[..size].to_vec()
}

fn this_kernels_formats() -> Option<TracingDataBuilder> {
    let events = Path::new(TRACEFS).join("events");
    let Ok(systems) = fs::read_dir(&events) else { return ferf_testkit::skip("a readable tracefs") };
    let mut builder = TracingDataBuilder {
        page_size: 4096,
        header_page: read_at_once(&events.join("header_page")),
        header_event: read_at_once(&events.join("header_event")),
        printk_formats: b"0x1 : \"a kernel string\\n\"\n".to_vec(),
        ..Default::default()
    };
    for system in systems.flatten().filter(|system| system.file_name() != "ftrace") {
        let events = fs::read_dir(system.path()).into_iter().flatten().flatten();
        let formats = events.filter_map(|event| fs::read(event.path().join("format")).ok());
        builder.formats.insert(system.file_name().into_string().unwrap(), formats.collect());
    }
    Some(builder)
}

/// Text in arrays, and small numbers elsewhere: perf trusts counts and divisors.
fn payload(event: &Tracepoint, round: u64) -> Vec<u8> {
    let mut state = (event.id() * PAYLOADS_EACH + round) | 1 << 40;
    let mut random = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        state >> 33
    };
    let fields = event.common_fields().iter().chain(event.fields());
    let mut raw = vec![0; fields.map(|field| field.offset() + field.size()).max().unwrap()];
    raw[..2].copy_from_slice(&(event.id() as u16).to_le_bytes());
    for field in event.fields() {
        let place = field.offset()..field.offset() + field.size();
        let mut letters =
            |count| (1..count).map(|_| b'a' + (random() % 26) as u8).chain([0]).collect::<Vec<_>>();
        let bytes = match field.kind() {
            FieldKind::Array => letters(field.size()),
            FieldKind::Dynamic | FieldKind::Relative => {
                let base = if field.kind() == FieldKind::Relative { place.end } else { 0 };
                let location = (16 << 16 | (raw.len() - base)) as u32;
                raw.extend(letters(16));
                location.to_le_bytes().to_vec()
            }
            FieldKind::Scalar => {
                let is_count =
                    ["len", "cnt", "count", "nr", "num", "size"].iter().any(|s| field.name().contains(s));
                let limit = if is_count { 4 } else { [1, 4, 16, 256, 1 << 16, 1 << 31][round as usize] };
                (1 + random() % limit).to_le_bytes().to_vec()
            }
        };
        raw[place].iter_mut().zip(bytes).for_each(|(to, from)| *to = from);
    }
    raw.resize((raw.len() + 256).next_multiple_of(8) + 4, 0);
    raw
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A recording in file format: from a pipe, perf prints with the running kernel's formats.
fn recording(blob: &[u8], data: &TracingData) -> Vec<u8> {
    const HEADER: u64 = 104;
    const RAW_AND_IDENTIFIER: u64 = 1 << 10 | 1 << 16;
    let (mut ids, mut attrs, mut samples) = (Vec::new(), Vec::new(), Vec::new());
    for event in data.events() {
        let attr = [64 << 32 | 2, event.id(), 1, RAW_AND_IDENTIFIER, 0, 0, 0, 0];
        attrs.extend([words(&attr), words(&[HEADER + ids.len() as u64, 8])].concat());
        ids.extend(words(&[event.id()]));
        for raw in (0..PAYLOADS_EACH).map(|round| payload(event, round)) {
            samples.extend(words(&[(20 + raw.len() as u64) << 48 | 9, event.id()]));
            samples.extend((raw.len() as u32).to_le_bytes());
            samples.extend(raw);
        }
    }
    let size = |part: &[u8]| part.len() as u64;
    let attrs_at = HEADER + size(&ids);
    let samples_at = attrs_at + size(&attrs);
    let header =
        words(&[HEADER, 80, attrs_at, size(&attrs), samples_at, size(&samples), 0, 0, 1 << 1, 0, 0, 0]);
    let features = words(&[samples_at + size(&samples) + 16, size(blob)]);
    [b"PERFILE2".as_slice(), &header, &ids, &attrs, &samples, &features, blob].concat()
}

#[test]
fn every_tracepoint_of_this_kernel_prints_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    // This mounts tracefs, if nothing has yet.
    Command::new(&perf).args(["list", "tracepoint"]).output().unwrap();
    let Some(builder) = this_kernels_formats() else { return };
    let blob = builder.build();
    let data = TracingData::parse(&blob).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, recording(&blob, &data)).unwrap();
    let printed = ferf_testkit::stdout_of(
        Command::new(perf)
            .args(["script", "-F", "trace:event,trace", "--kallsyms=/dev/null", "-i"])
            .arg(file.path()),
    );

    let mut rest = &printed[..];
    let mut differing = BTreeSet::new();
    for event in data.events() {
        let name = format!("{}:{}", event.system(), event.name());
        for round in 0..PAYLOADS_EACH {
            let label = format!("{name}: ");
            let start = memchr::memmem::find(rest, label.as_bytes()).expect("perf prints every sample");
            rest = &rest[start + label.len()..];
            let mut ours = Vec::new();
            event.render(&payload(event, round), &NoKernelNames, &mut ours);
            ours.push(b'\n');
            if !rest.starts_with(&ours) && differing.insert(name.clone()) {
                let theirs = rest.split(|&byte| byte == b'\n').next().unwrap();
                println!("{name}\n  perf: {}\n  ferf: {}", theirs.escape_ascii(), ours.escape_ascii());
            }
        }
    }
    differing.retain(|name| !MISREAD.iter().any(|known| name.starts_with(known)));
    assert!(data.events().count() > 100);
    assert!(differing.is_empty(), "{differing:?}");
}
