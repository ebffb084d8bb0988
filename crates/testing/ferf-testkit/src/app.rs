//! Recordings of a made-up program, whose profiles are known. Names come from a built library and a kallsyms.

use crate::recording::*;
use crate::scratch::Scratch;

/// Makes ferf and perf find the names.
pub const NAMES: &str = "--symfs . --kallsyms kallsyms";
pub const APP: i32 = 500;
const CODE: u64 = 0x40_0000;
const GENERATED_CODE: u64 = 0x80_0000;
const KERNEL_CODE: u64 = 0xffff_ffff_8100_0000;
const KERNEL_FUNCTIONS: [&str; 5] = ["_text", "sys_read", "copy_page", "schedule", "end"];

pub const HOSTILE: [&str; 3] = [
    "</script><script>document.title='taken'</script>",
    "<img src=x onerror=\"alert(1)\">&amp;]]>",
    "bell\x07\x1b[2J",
];

/// A clock that ticks each millisecond.
pub fn clock() -> Event {
    Event { name: "cpu-clock", kind: 1, config: 0, period: 1_000_000, fields: CALLCHAIN, ..Event::default() }
}

pub fn counter(name: &'static str, period: u64) -> Event {
    Event { name, period, fields: CALLCHAIN, ..Event::default() }
}

pub struct Script {
    pub recording: Recording,
    functions: Vec<String>,
}

/// One of the threads of `APP`, at a time in milliseconds.
pub fn thread(number: i32, milliseconds: u64) -> At {
    At { tid: APP + number, ..at(APP, 1_000_000 + 1000 * milliseconds) }
}

impl Script {
    /// Thread 0 is called `app`, and threads 1 and 2 `worker`.
    pub fn new(events: &[Event]) -> Script {
        let mut recording = Recording::new(events, false);
        recording.kernel_mmap([KERNEL_CODE, 0x1000, KERNEL_CODE], "[kernel.kallsyms]_text");
        recording.comm(thread(0, 0), "app").mmap(thread(0, 0), [CODE, 1 << 20, 0], "/app.so");
        for number in [1, 2] {
            recording.fork(thread(number, 0), thread(0, 0));
            recording.sideband(3, 0, thread(number, 0), |f| f.i32(APP).i32(APP + number).name("worker"));
        }
        Script { recording, functions: Vec::new() }
    }

    /// Adds memory for generated code: the functions whose names start with `jit:`, which is no part of the name.
    pub fn with_jit(mut self) -> Script {
        self.recording.mmap(thread(0, 0), [GENERATED_CODE, 1 << 20, GENERATED_CODE], "//anon");
        self
    }

    /// `stack` runs from the root, with `|` between frames. A frame called `?` lies nowhere.
    pub fn sample(&mut self, at: At, stack: &str) -> &mut Script {
        self.sample_with(at, stack, |f| f)
    }

    /// `rest` adds the fields after the call chain.
    pub(crate) fn sample_with(
        &mut self,
        at: At,
        stack: &str,
        rest: impl FnOnce(Fields) -> Fields,
    ) -> &mut Script {
        let (mut chain, mut mode) = (Vec::new(), 0);
        for name in stack.rsplit('|') {
            let (context, address) = match KERNEL_FUNCTIONS.iter().position(|&known| known == name) {
                Some(index) => (CONTEXT_KERNEL, KERNEL_CODE + 0x100 * index as u64),
                None if name == "?" => (CONTEXT_USER, 0x1000 + chain.len() as u64),
                None if name.starts_with("jit:") => {
                    (CONTEXT_USER, GENERATED_CODE + 0x100 * (1 + self.number(name)))
                }
                None => (CONTEXT_USER, CODE + 0x100 * (1 + self.number(name))),
            };
            chain.extend((std::mem::replace(&mut mode, context) != context).then_some(context));
            chain.push(address + 4);
        }
        let mode = if chain[0] == CONTEXT_KERNEL { KERNEL } else { USER };
        self.recording.sample(mode, at, chain[1], |f| rest(f.counted(&chain)));
        self
    }

    /// A sample of the first event for each of these milliseconds.
    pub fn run(&mut self, number: i32, milliseconds: std::ops::Range<u64>, stack: &str) -> &mut Script {
        milliseconds.fold(self, |script, time| script.sample(thread(number, time), stack))
    }

    fn number(&mut self, name: &str) -> u64 {
        let known = self.functions.iter().position(|known| known == name);
        self.functions.extend(known.is_none().then(|| name.to_owned()));
        known.unwrap_or(self.functions.len() - 1) as u64
    }

    /// Starts another recording, whose functions have the same addresses.
    pub fn again(&self) -> Script {
        Script { functions: self.functions.clone(), ..Script::new(&self.recording.events) }
    }

    /// A folder with this as its `perf.data`.
    pub fn scratch(&self) -> Scratch {
        let scratch = Scratch::with(&self.recording);
        let kernel = KERNEL_FUNCTIONS
            .iter()
            .zip(0..)
            .map(|(name, index)| format!("{:x} T {name}\n", KERNEL_CODE + 0x100 * index));
        scratch.write("kallsyms", kernel.collect::<String>());
        scratch.write("app.so", library(&self.functions));
        let generated = self.functions.iter().zip(1..).filter_map(|(name, number)| {
            Some(format!("{:x} 100 {}\n", GENERATED_CODE + 0x100 * number, name.strip_prefix("jit:")?))
        });
        let map = String::from_iter(generated);
        if !map.is_empty() {
            std::fs::create_dir(scratch.path("tmp")).unwrap();
            scratch.write(&format!("tmp/perf-{APP}.map"), map);
        }
        scratch
    }
}

/// An x86-64 ELF file in which each function has 0x100 bytes, from 0x100 on.
fn library(functions: &[String]) -> Vec<u8> {
    let (mut names, mut symbols) =
        (b"\0.text\0.symtab\0.strtab\0".to_vec(), Fields::default().words(&[0; 3]));
    for (name, number) in functions.iter().zip(1..) {
        symbols = symbols.u32(names.len() as u32).raw(&[0x12, 0]).u16(1).words(&[0x100 * number, 0x100]);
        names.extend(name.bytes().chain([0]));
    }
    let end = 0x100 * (1 + functions.len() as u64);
    let [symbols_at, names_at] = [end + 4 * 64, end + 4 * 64 + symbols.bytes.len() as u64];
    let header =
        Fields::default().raw(b"\x7fELF\x02\x01\x01").align(16).u16(3).u16(62).u32(1).words(&[0, 64, end]);
    let header = header.u32(0).u16(64).u16(56).u16(1).u16(64).u16(4).u16(3);
    let segment = header.u32(1).u32(5).words(&[0, 0, 0, end, end, 0x1000]).align(end as usize);
    let text = segment.words(&[0; 8]).u32(1).u32(1).words(&[6, 0x100, 0x100, end - 0x100, 0, 1, 0]);
    let table =
        text.u32(7).u32(2).words(&[0, 0, symbols_at, names_at - symbols_at]).u32(3).u32(1).words(&[8, 24]);
    let strings = table.u32(15).u32(3).words(&[0, 0, names_at, names.len() as u64, 0, 1, 0]);
    strings.raw(&symbols.bytes).raw(&names).bytes
}

/// A second of CPU time: 600 ms in `app` and then 400 ms in the workers. It also has two page faults.
pub fn one_second() -> Script {
    let faults = Event { name: "page-faults", kind: 1, config: 2, period: 7, ..clock() };
    let mut script = Script::new(&[clock(), faults]);
    script.run(0, 0..300, "main|parse|malloc").run(0, 300..400, "main|parse").run(
        0,
        400..600,
        "main|load|sys_read|copy_page",
    );
    script.run(1, 600..850, "work|draw|malloc").run(2, 850..950, "work|draw").run(2, 950..1000, "?|?|memcpy");
    script
        .sample(At { event: 1, ..thread(0, 999) }, "main|load")
        .sample(At { event: 1, ..thread(0, 999) }, "main|load");
    script
}

pub fn hostile() -> Script {
    let mut script = Script::new(&[counter("<b>event</b>", 1)]);
    script.recording.sideband(3, 0, thread(1, 0), |f| f.i32(APP).i32(APP + 1).raw(b"<i>\xff\"'</i>\0"));
    script.run(1, 1..11, &HOSTILE.join("|"));
    script
}
