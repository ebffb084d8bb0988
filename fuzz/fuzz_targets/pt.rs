//! An Intel PT trace with the code that it runs through: two bytes of settings, 254 of code, then packets.
#![no_main]

use ferf_hwtrace::pt::{Blocks, Bounds, Config, Decoder, Haste, Interest, Memory, Pause, Period, Segments};

/// The same code at the start of the first few pages that are asked for. A real program is finite too.
struct Code<'a>(&'a [u8], Vec<u64>);

impl Memory for Code<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool) {
        if !self.1.contains(&(address >> 12)) {
            if self.1.len() == 16 {
                return (0, true);
            }
            self.1.push(address >> 12);
        }
        let code = self.0.get(address as usize & 0xfff..).unwrap_or_default();
        let length = code.len().min(into.len());
        into[..length].copy_from_slice(&code[..length]);
        (length, address & 0x1000 == 0)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(([flags, choices, code @ ..], trace)) = bytes.split_first_chunk::<256>() else { return };
    let (has, choice) = (|bit: u8| flags >> bit & 1 == 1, |shift: u8| usize::from(choices >> shift & 3));
    let mut decoder = Decoder::new(Config {
        traces_branches: !has(0),
        compresses_returns: has(1),
        has_cycle_threshold: has(2),
        has_late_fup: has(3),
        counts_cycles: has(4),
        keeps_instructions: has(5),
        mtc_shift: 3,
        crystal_ratio: if has(6) { (300, 2) } else { (0, 0) },
        nominal_ratio: 24,
        interest: [Interest::AllBranches, Interest::None, Interest::Stacks, Interest::CallsAndReturns]
            [choice(0)],
        haste: [Haste::Nothing, Haste::Nothing, Haste::Code, Haste::AllButSyncPoints][choice(2)],
        period: [None, Some(Period::Instructions(3)), Some(Period::Ticks(64)), None][choice(4)],
        ..Config::default()
    });
    let mut segments = Segments::new(has(7), true);
    for (number, buffer) in (0..).zip(trace.chunks([4096, 4096, 100, 33][choice(6)])) {
        segments.push(buffer.to_vec(), number, number);
    }
    let (mut blocks, mut code, mut entries) = (Blocks::default(), Code(code, Vec::new()), Vec::new());
    let bounds = Bounds { entries: 1000, ..Bounds::NONE };
    while decoder.run(&segments, bounds, (&mut blocks, &mut code), &mut entries) != Pause::OutOfData {
        entries.clear();
    }
});
