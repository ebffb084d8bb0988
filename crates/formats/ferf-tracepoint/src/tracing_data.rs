//! The blob in which a recording carries the formats of its tracepoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Error, Field, Machine, Tracepoint};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Constant strings of the kernel, by address. Some tracepoints store only the address.
pub(crate) type KernelStrings = BTreeMap<u64, Box<[u8]>>;

/// The tracepoints that a recording describes.
#[derive(Debug, Default)]
pub struct TracingData {
    events: BTreeMap<u64, Arc<Tracepoint>>,
    commands: BTreeMap<i32, Box<[u8]>>,
}

impl TracingData {
    /// Reads the payload of the `TRACING_DATA` feature or record. Padding after it is ignored.
    pub fn parse(blob: &[u8]) -> Result<TracingData, Error> {
        let mut input = Input { blob, offset: 0, machine: Machine::HOST };
        input.expect(MAGIC, "its signature")?;
        let version = input.string("the version")?;
        input.machine.big_endian = input.take(1, "the byte order")?[0] != 0;
        input.machine.long_size = input.take(1, "the size of long")?[0].into();
        input.take(4, "the page size")?;

        input.expect(b"header_page\0", "header_page")?;
        let page = input.counted(8, "header_page")?;
        // The size above is the recorder's, which may be a 32-bit program on a 64-bit kernel.
        if let Some(size) = kernel_long_size(page) {
            input.machine.long_size = size;
        }
        input.expect(b"header_event\0", "header_event")?;
        input.counted(8, "header_event")?;

        let mut formats = Vec::new();
        input.formats(b"ftrace", &mut formats)?;
        for _ in 0..input.integer(4, "the number of systems")? {
            let system = input.string("a system's name")?;
            input.formats(system, &mut formats)?;
        }
        input.counted(4, "kallsyms")?;
        let strings = Arc::new(kernel_strings(input.counted(4, "printk_formats")?));
        let mut data = TracingData::default();
        if version >= b"0.6".as_slice() {
            data.commands = saved_commands(input.counted(8, "saved_cmdlines")?);
        }
        for (system, format) in formats {
            let system = String::from_utf8_lossy(system);
            let event = Tracepoint::compile(&system, format, input.machine, strings.clone())?;
            data.events.insert(event.id(), Arc::new(event));
        }
        Ok(data)
    }

    /// The tracepoint whose id, an attribute's `config`, is `id`.
    pub fn event(&self, id: u64) -> Option<Arc<Tracepoint>> {
        self.events.get(&id).cloned()
    }

    /// Every tracepoint, by rising id.
    pub fn events(&self) -> impl Iterator<Item = &Arc<Tracepoint>> {
        self.events.values()
    }

    /// The name that the kernel's tracer had saved for a thread.
    pub fn saved_command(&self, tid: i32) -> Option<&[u8]> {
        self.commands.get(&tid).map(|name| &**name)
    }
}

/// The contents of the tracefs files that make up tracing data.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct TracingDataBuilder {
    pub page_size: u32,
    pub header_page: Vec<u8>,
    pub header_event: Vec<u8>,
    /// The `format` files of each system.
    pub formats: BTreeMap<String, Vec<Vec<u8>>>,
    pub printk_formats: Vec<u8>,
    pub saved_cmdlines: Vec<u8>,
}

impl TracingDataBuilder {
    /// The blob, in this machine's byte order.
    pub fn build(&self) -> Vec<u8> {
        fn count(out: &mut Vec<u8>, count: usize) {
            out.extend((count as u32).to_ne_bytes());
        }
        fn file(out: &mut Vec<u8>, contents: &[u8]) {
            out.extend((contents.len() as u64).to_ne_bytes());
            out.extend(contents);
        }
        fn files(out: &mut Vec<u8>, all: &[Vec<u8>]) {
            count(out, all.len());
            all.iter().for_each(|contents| file(out, contents));
        }

        let mut out = [MAGIC, b"0.6\0"].concat();
        out.extend([u8::from(Machine::HOST.big_endian), Machine::HOST.long_size as u8]);
        out.extend(self.page_size.to_ne_bytes());
        out.extend(b"header_page\0");
        file(&mut out, &self.header_page);
        out.extend(b"header_event\0");
        file(&mut out, &self.header_event);
        files(&mut out, self.formats.get("ftrace").map_or(&[], Vec::as_slice));
        let systems = self.formats.iter().filter(|(system, _)| *system != "ftrace");
        count(&mut out, systems.clone().count());
        for (system, formats) in systems {
            out.extend(system.as_bytes());
            out.push(0);
            files(&mut out, formats);
        }
        count(&mut out, 0); // kallsyms, which no reader uses
        count(&mut out, self.printk_formats.len());
        out.extend(&self.printk_formats);
        file(&mut out, &self.saved_cmdlines);
        out
    }
}

struct Input<'a> {
    blob: &'a [u8],
    offset: usize,
    machine: Machine,
}

impl<'a> Input<'a> {
    fn take(&mut self, size: usize, what: &'static str) -> Result<&'a [u8], Error> {
        let bytes =
            self.blob[self.offset..].get(..size).ok_or(Error::Truncated { what, offset: self.offset })?;
        self.offset += size;
        Ok(bytes)
    }

    fn expect(&mut self, tag: &[u8], what: &'static str) -> Result<(), Error> {
        let offset = self.offset;
        if self.take(tag.len(), what)? == tag { Ok(()) } else { Err(Error::Missing { what, offset }) }
    }

    fn integer(&mut self, size: usize, what: &'static str) -> Result<u64, Error> {
        let bytes = self.take(size, what)?;
        Ok(self.machine.integer(bytes).unwrap_or(0))
    }

    /// Bytes that follow their count, itself `width` bytes wide.
    fn counted(&mut self, width: usize, what: &'static str) -> Result<&'a [u8], Error> {
        let size = self.integer(width, what)?;
        self.take(usize::try_from(size).unwrap_or(usize::MAX), what)
    }

    fn string(&mut self, what: &'static str) -> Result<&'a [u8], Error> {
        let size = memchr::memchr(0, &self.blob[self.offset..]).unwrap_or(self.blob.len());
        Ok(&self.take(size + 1, what)?[..size])
    }

    fn formats(&mut self, system: &'a [u8], found: &mut Vec<(&'a [u8], &'a [u8])>) -> Result<(), Error> {
        for _ in 0..self.integer(4, "the number of formats")? {
            found.push((system, self.counted(8, "a tracepoint's format")?));
        }
        Ok(())
    }
}

/// The ring buffer's `commit` counter is a kernel `long`.
fn kernel_long_size(header_page: &[u8]) -> Option<usize> {
    let text = String::from_utf8_lossy(header_page);
    let mut fields = text.lines().filter_map(|line| Field::parse(line, Machine::HOST));
    fields.find(|field| field.name() == "commit").map(|field| field.size())
}

/// Lines such as `0xffffffff82a0b1c3 : "Start context switch"`.
fn kernel_strings(text: &[u8]) -> KernelStrings {
    let entry = |line: &[u8]| {
        let colon = memchr::memchr(b':', line)?;
        let address = str::from_utf8(&line[..colon]).ok()?.trim().trim_start_matches("0x");
        let string = line.get(colon + 2..)?;
        let string = string.strip_prefix(b"\"").unwrap_or(string);
        let string = string.strip_suffix(b"\"").unwrap_or(string);
        let string = string.strip_suffix(b"\\n").unwrap_or(string);
        Some((u64::from_str_radix(address, 16).ok()?, string.into()))
    };
    text.split(|&byte| byte == b'\n').filter_map(entry).collect()
}

/// Lines such as `12 kworker/0:1`.
fn saved_commands(text: &[u8]) -> BTreeMap<i32, Box<[u8]>> {
    let entry = |line: &[u8]| {
        let space = memchr::memchr(b' ', line)?;
        Some((str::from_utf8(&line[..space]).ok()?.parse().ok()?, line[space + 1..].into()))
    };
    text.split(|&byte| byte == b'\n').filter_map(entry).collect()
}
