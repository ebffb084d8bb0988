//! An Intel PT trace with the code that it runs through: two bytes of settings, 254 of code, then packets.
#![no_main]

use ferf_hwpackets::pt::{
    Blocks, Bounds, Config, Cutter, Detail, Listing, Memory, Pause, Period, Placement, Timing, Walker,
};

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
    let has = |bit: u8| flags >> bit & 1 == 1;
    let choice = |shift: u8| usize::from(choices >> shift & 3);
    let config = Config {
        timing: Timing {
            is_ignored: has(0),
            has_cyc: has(1),
            mtc_shift: if has(2) { 3 } else { 15 },
            tsc_per_ctc: if has(3) { (300, 2) } else { (0, 0) },
            nominal_cbr: 24,
        },
        lacks_branches: has(4),
        compresses_returns: has(5),
        traces_events: has(6),
        listing: [Listing::Branches, Listing::Nothing, Listing::OpenCalls, Listing::Calls][choice(0)],
        detail: [Detail::Code, Detail::Code, Detail::Packets, Detail::SyncPoints][choice(2)],
        period: [None, Some(Period::Instructions(3)), Some(Period::Ticks(64)), None][choice(4)],
    };
    let mut cutter = Cutter::new(has(7), 64);
    let (mut blocks, mut code, mut steps) = (Blocks::default(), Code(code, Vec::new()), Vec::new());
    let mut latest = None;
    let size = [4096, 4096, 100, 33][choice(6)];
    // Each buffer is walked before the next comes, as in a pipe.
    for (offset, buffer) in (0..).step_by(size).zip(trace.chunks(size)) {
        cutter.push(buffer, Placement { offset, reference: offset });
        while let Some(piece) = cutter.next_piece() {
            latest = latest.filter(|_| piece.is_extension);
            let walker = latest.get_or_insert_with(|| Walker::new(config, &piece, offset));
            let bounds = Bounds { steps: 1000, ..Bounds::NONE };
            while walker.run(&piece, &mut blocks, &mut code, bounds, &mut steps) != Pause::End {
                steps.clear();
            }
        }
    }
});
