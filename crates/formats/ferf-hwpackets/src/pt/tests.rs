//! Small traces, each with its program, its packets and the path that they must give.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::packet::PSB;
use super::*;

const START: u64 = 0x1000;
const NOP: u8 = 0x90;
const RET: u8 = 0xc3;
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const JMP_RAX: [u8; 2] = [0xff, 0xe0];

/// Code at [`START`]. Tests give addresses as offsets into it.
#[derive(Debug, Clone, Default)]
struct Program {
    code: Vec<u8>,
    breakpoint: Option<u64>,
    filtered_out: Option<u64>,
    may_grow: bool,
}

impl Memory for Program {
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool) {
        let code = self.code.get(address.wrapping_sub(START) as usize..).unwrap_or_default();
        let length = code.len().min(into.len());
        into[..length].copy_from_slice(&code[..length]);
        (length, true)
    }

    fn may_appear(&mut self, _: u64) -> bool {
        self.may_grow
    }

    fn is_filtered_out(&mut self, address: u64) -> bool {
        self.filtered_out == Some(address.wrapping_sub(START))
    }

    fn is_breakpoint(&mut self, address: u64) -> bool {
        self.breakpoint == Some(address.wrapping_sub(START))
    }
}

fn program(instructions: &[&[u8]]) -> Program {
    Program { code: instructions.concat(), ..Program::default() }
}

fn call(distance: u8) -> [u8; 5] {
    [0xe8, distance, 0, 0, 0]
}

fn jne(distance: i8) -> [u8; 2] {
    [0x75, distance as u8]
}

fn jmp(distance: i8) -> [u8; 2] {
    [0xeb, distance as u8]
}

/// The bytes of packets such as `psb tsc:100 fup:0 psbend tnt:TN tip:a pgd`. Numbers are hexadecimal.
fn packets(text: &str) -> Vec<u8> {
    let packet = |word: &str| {
        let (name, value) = word.split_once(':').unwrap_or((word, ""));
        let number = || u64::from_str_radix(value, 16).unwrap();
        let with = |head: &[u8], payload: u64, size: usize| [head, &payload.to_le_bytes()[..size]].concat();
        let address = |opcode: u8| match value {
            "" => vec![opcode],
            _ => with(&[3 << 5 | opcode], START + number(), 6),
        };
        let outcomes = || value.chars().fold(1, |bits, outcome| bits << 1 | u64::from(outcome == 'T'));
        match name {
            "psb" => PSB.to_vec(),
            "psbend" => vec![2, 0x23],
            "tnt" if value.len() > 6 => with(&[2, 0xa3], outcomes(), 6),
            "tnt" => vec![(outcomes() << 1) as u8],
            "tip" => address(0x0d),
            "pge" => address(0x11),
            "pgd" => address(0x01),
            "fup" => address(0x1d),
            "tsc" => with(&[0x19], number(), 7),
            "tma" => with(&[2, 0x73], number(), 5),
            "mtc" => with(&[0x59], number(), 1),
            "cyc" => vec![(number() << 3 | 3) as u8],
            "cbr" => with(&[2, 0x03], number(), 2),
            "pip" => with(&[2, 0x43], number(), 6),
            "tsx" => vec![0x99, 0x20 | number() as u8],
            "ptw" => with(&[2, 0x12], number(), 4),
            "ovf" => vec![2, 0xf3],
            "bad" => vec![0x05],
            _ => panic!("no packet is called {name}"),
        }
    };
    text.split_whitespace().flat_map(packet).collect()
}

fn config(listing: Listing) -> Config {
    let timing =
        Timing { has_cyc: true, mtc_shift: 2, tsc_per_ctc: (16, 1), nominal_cbr: 20, is_ignored: false };
    Config { timing, compresses_returns: true, listing, ..Config::default() }
}

fn pieces(buffers: &[&[u8]], are_snapshots: bool, least_size: usize) -> Vec<Piece> {
    let mut cutter = Cutter::new(are_snapshots, least_size);
    let mut offset = 0;
    for buffer in buffers {
        cutter.push(buffer, Placement { offset, reference: 0 });
        offset += buffer.len() as u64;
    }
    std::iter::from_fn(|| cutter.next_piece()).collect()
}

/// The steps of all pieces, with their instructions counted from the first.
fn walk(
    program: &Program,
    pieces: &[Piece],
    config: Config,
    bounds: impl Fn(&Walker) -> Bounds,
) -> Vec<Step> {
    let (mut program, mut blocks) = (program.clone(), Blocks::default());
    let (mut all, mut earlier) = (Vec::new(), 0);
    for piece in pieces {
        let mut walker = Walker::new(config, piece, earlier);
        let mut pause = Pause::Time;
        while pause != Pause::End {
            let (bounds, mut steps) = (bounds(&walker), Vec::new());
            pause = walker.run(piece, &mut blocks, &mut program, bounds, &mut steps);
            assert!(steps.iter().all(|step| step.time < bounds.time));
            all.extend(steps.iter().map(|step| Step { instructions: earlier + step.instructions, ..*step }));
        }
        earlier += walker.instructions();
    }
    all
}

/// Each PSB starts a piece.
fn steps(program: &Program, trace: &str, config: Config) -> Vec<Step> {
    walk(program, &pieces(&[&packets(trace)], false, 0), config, |_| Bounds::NONE)
}

/// Instructions are bare addresses, and branches `from>to`.
fn words(steps: &[Step]) -> String {
    let place = |address: u64| if address == 0 { String::new() } else { format!("{:x}", address - START) };
    let word = |step: &Step| match step.kind {
        Kind::Psb | Kind::Cbr => None,
        Kind::Instruction => Some(place(step.from)),
        Kind::Branch if step.marks & mark::ASYNC != 0 => {
            Some(format!("{}!{}", place(step.from), place(step.to)))
        }
        Kind::Branch => Some(format!("{}>{}", place(step.from), place(step.to))),
        Kind::Fault(fault) => Some(format!("{fault:?}@{}", place(step.from))),
        kind => Some(format!("{kind:?}@{}", place(step.from))),
    };
    steps.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

fn branches(program: &Program, trace: &str) -> String {
    words(&steps(program, trace, config(Listing::Branches)))
}

fn every(period: Period) -> Config {
    Config { period: Some(period), ..config(Listing::Nothing) }
}

/// 0: nop; 1: jne 0; 3: syscall
fn counting_loop() -> Program {
    program(&[&[NOP], &jne(-3), &SYSCALL])
}

/// 0: call 7; 5: syscall; 7: nop; 8: ret
fn one_call() -> Program {
    program(&[&call(2), &SYSCALL, &[NOP, RET]])
}

#[test]
fn each_tnt_bit_decides_one_conditional_branch() {
    let trace = "psb psbend pge:0 tnt:TTN pgd";
    assert_eq!(branches(&counting_loop(), trace), ">0 1>0 1>0 3>");
    assert_eq!(words(&steps(&counting_loop(), trace, every(Period::Instructions(1)))), ">0 0 1 0 1 0 1 3 3>");
}

#[test]
fn a_return_takes_a_bit_or_a_tip() {
    assert_eq!(branches(&one_call(), "psb psbend pge:0 tnt:T pgd"), ">0 0>7 8>5 5>");
    assert_eq!(branches(&one_call(), "psb psbend pge:0 tip:5 pgd"), ">0 0>7 8>5 5>");
}

#[test]
fn a_piece_runs_up_to_the_next_psbs_fup_and_forgets_its_calls() {
    assert_eq!(branches(&one_call(), "psb psbend pge:0 psb fup:8 psbend tip:5 pgd"), ">0 0>7 8>5 5>");
    assert_eq!(branches(&one_call(), "psb psbend pge:0 psb fup:8 psbend tnt:T pgd"), ">0 0>7 Mismatch@8");
}

#[test]
fn a_call_of_the_next_instruction_is_not_remembered() {
    // 0: call 7; 5: syscall; 7: call c; c: ret
    let program = program(&[&call(2), &SYSCALL, &call(0), &[RET]]);
    assert_eq!(branches(&program, "psb psbend pge:0 tnt:T pgd"), ">0 0>7 7>c c>5 5>");
}

#[test]
fn a_deferred_tip_comes_after_the_bits_that_follow_its_branch() {
    // 0: jne 3; 2: nop; 3: jmp *%rax; 5: jne 0; 7: syscall
    let program = program(&[&jne(1), &[NOP], &JMP_RAX, &jne(-7), &SYSCALL]);
    assert_eq!(branches(&program, "psb psbend pge:0 tnt:TTNN tip:5 tip:5 pgd"), ">0 0>3 3>5 5>0 3>5 7>");
}

#[test]
fn an_interrupt_comes_before_the_instruction_that_its_fup_names() {
    let trace = "psb psbend pge:0 fup:1 pgd pge:1 tnt:N fup:3 tip:0 tnt:N pgd";
    assert_eq!(
        words(&steps(&counting_loop(), trace, every(Period::Instructions(1)))),
        ">0 0 1! >1 1 3!0 0 1 3 3>"
    );
}

#[test]
fn a_tip_pgd_with_an_address_binds_to_the_direct_branch_that_leads_there() {
    assert_eq!(branches(&one_call(), "psb psbend pge:0 pgd:7 pge:5 pgd"), ">0 0>7 >5 5>");
}

#[test]
fn a_tip_pgd_without_one_binds_to_the_direct_branch_that_leaves_the_filters() {
    let program = Program { filtered_out: Some(7), ..one_call() };
    assert_eq!(branches(&program, "psb psbend pge:0 pgd pge:5 pgd"), ">0 0>7 >5 5>");
}

#[test]
fn a_transaction_marks_its_branches_until_it_aborts() {
    let steps = steps(
        &counting_loop(),
        "psb psbend pge:0 tsx:1 fup:1 tnt:T tsx:2 fup:1 tip:3 pgd",
        config(Listing::Branches),
    );
    assert_eq!(words(&steps), ">0 Transaction@1 1>0 Transaction@1 1>3 3>");
    let marks: Vec<u8> = steps[2..6].iter().map(|step| step.marks).collect();
    assert_eq!(marks, [mark::IN_TRANSACTION, mark::IN_TRANSACTION, mark::ABORT, mark::ABORT]);
}

#[test]
fn a_ptw_without_a_fup_binds_to_the_next_ptwrite() {
    // 0: jmp 3; 2: nop; 3: ptwrite %eax; 7: syscall
    let program = program(&[&jmp(1), &[NOP], &[0xf3, 0x0f, 0xae, 0xe0], &SYSCALL]);
    assert_eq!(branches(&program, "psb psbend pge:0 ptw:2a pgd"), ">0 0>3 Ptwrite@3 7>");
}

#[test]
fn an_emulated_ptwrite_spells_its_payload_in_tnt_bits() {
    let bit = [0x48, 0xd1, 0xe0, 0x72, 0];
    let program = program(&[&jmp(16), b"\x0f\x0bperf,ptwrite  ", &bit.repeat(3), &SYSCALL]);
    let steps = steps(&program, "psb psbend pge:0 tnt:TNT pgd", config(Listing::Nothing));
    assert_eq!(words(&steps), ">0 EmulatedPtwrite@12 EmulatedBit@17 EmulatedBit@1c EmulatedBit@21 21>");
    assert_eq!([steps[3].to, steps[4].to, steps[5].to], [1, 0, 1]);
}

#[test]
fn an_overflow_goes_on_at_its_fup() {
    assert_eq!(
        branches(&counting_loop(), "psb psbend pge:0 tnt:T ovf fup:1 tnt:N pgd"),
        ">0 1>0 Overflow@0 >1 3>"
    );
}

#[test]
fn missing_code_is_one_fault_until_an_address_can_be_read() {
    let program = program(&[&JMP_RAX, &SYSCALL]);
    let trace = "psb psbend pge:0 tip:50 tnt:T tip:60 tnt:N tip:2 pgd";
    assert_eq!(branches(&program, trace), ">0 0>50 MissingCode@50 >2 2>");
}

#[test]
fn a_guests_code_is_missing_even_where_the_host_has_some() {
    // 0: vmresume; 3: syscall
    let program = program(&[&[0x0f, 0x01, 0xc3], &SYSCALL]);
    let trace = "psb psbend pge:0 pip:1 tip:3 tip:0 fup:3 pip:0 tip:3 pgd";
    assert_eq!(branches(&program, trace), ">0 0>3 MissingCode@3 3!3 3>");
}

#[test]
fn a_bad_packet_skips_to_the_next_psb() {
    let trace = "psb psbend pge:0 tnt:T bad tip:0 tnt:T psb fup:1 psbend tnt:N pgd";
    assert_eq!(branches(&counting_loop(), trace), ">0 1>0 BadPacket@0 3>");
}

#[test]
fn a_loop_that_needs_no_packet_ends_in_a_fault_unless_a_fup_names_it() {
    let path = |trace| words(&steps(&program(&[&jmp(-2)]), trace, config(Listing::Nothing)));
    assert_eq!(path("psb psbend pge:0 tnt:T"), ">0 EndlessLoop@0");
    assert_eq!(path("psb psbend pge:0 fup:0 pgd"), ">0 0!");
}

#[test]
fn only_calls_that_are_open_at_another_step_are_listed_for_stacks() {
    let path = |trace| words(&steps(&one_call(), trace, config(Listing::OpenCalls)));
    assert_eq!(path("psb psbend pge:0 tnt:T pgd"), ">0 5>");
    assert_eq!(path("psb psbend pge:0 fup:8 pgd pge:8 tnt:T pgd"), ">0 0>7 8! >8 8>5 5>");
}

#[test]
fn a_return_at_the_time_of_its_call_is_only_noted_there() {
    let folded = steps(&one_call(), "psb psbend pge:0 tnt:T pgd", config(Listing::Calls));
    assert_eq!((words(&folded).as_str(), folded[2].detail), (">0 0>7 5>", 1));
    // 0: call 7; 5: syscall; 7: jne 7; 9: ret
    let program = program(&[&call(2), &SYSCALL, &jne(-2), &[RET]]);
    let later = steps(&program, "psb psbend pge:0 tnt:N tsc:9 tnt:T pgd", config(Listing::Calls));
    assert_eq!((words(&later).as_str(), later[2].detail), (">0 0>7 9>5 5>", 0));
}

#[test]
fn quick_walks_list_only_the_addresses_that_packets_state() {
    let trace = "psb psbend pge:0 tnt:T tip:50 psb fup:60 psbend tip:70 pgd";
    let path = |detail| {
        words(&steps(&Program::default(), trace, Config { detail, ..every(Period::Instructions(9)) }))
    };
    assert_eq!(path(Detail::Packets), ">0 0 50 60 70");
    assert_eq!(path(Detail::SyncPoints), "60");
}

fn times(trace: &str) -> Vec<u64> {
    let steps = steps(&counting_loop(), trace, config(Listing::Branches));
    steps.iter().filter(|step| step.op == Op::Conditional).map(|step| step.time).collect()
}

/// The TMA says that CTC 0x3f9 began 3 ticks before the TSC. An MTC comes every 4 CTC ticks of 16 TSC ticks each.
#[test]
fn mtcs_count_from_the_tma_and_wrap() {
    let trace = "psb tsc:1003 tma:30003f9 psbend pge:0 tnt:T mtc:fe tnt:T mtc:ff tnt:T mtc:1 tnt:T";
    assert_eq!(times(trace), [0x1003, 0x1003, 0x1030, 0x10b0]);
}

/// At twice the nominal CBR, a cycle is half a tick.
#[test]
fn cycs_are_scaled_by_the_cbr_and_never_pass_the_next_psb() {
    let trace =
        "psb tsc:100 cbr:28 psbend pge:0 cyc:5 tnt:T cyc:5 tnt:T cyc:1f tnt:T psb tsc:108 fup:0 psbend";
    assert_eq!(times(trace), [0x102, 0x105, 0x108]);
}

#[test]
fn cycs_never_pass_the_mtc_that_is_due() {
    let trace = "psb tsc:100 tma:3 cbr:14 psbend pge:0 cyc:1f tnt:T mtc:1 cyc:2 tnt:T";
    assert_eq!(times(trace), [0x110, 0x112]);
}

#[test]
fn a_cyc_is_exact_for_the_first_branch_of_its_tnt() {
    let steps = steps(&counting_loop(), "psb psbend pge:0 cyc:7 tnt:TT", config(Listing::Branches));
    let counts = [steps[2], steps[3]].map(|step| (step.instructions, step.cycles, step.marks));
    assert_eq!(counts, [(2, 7, mark::EXACT_CYCLES), (4, 7, 0)]);
}

#[test]
fn a_period_of_time_samples_the_first_instruction_in_each() {
    let trace = "psb tsc:10e psbend pge:0 tnt:TT tsc:118 tnt:T tsc:145 tnt:T";
    let steps = steps(&counting_loop(), trace, every(Period::Ticks(0x10)));
    let samples = steps.iter().filter(|step| step.kind == Kind::Instruction);
    assert_eq!(
        Vec::from_iter(samples.map(|step| (step.instructions, step.detail))),
        [(1, 0x10), (3, 0x11), (7, 0x14)]
    );
}

#[test]
fn a_walk_pauses_at_a_breakpoint_and_for_code_that_may_appear() {
    let piece = &pieces(&[&packets("psb tsc:10 psbend pge:0 tnt:T tsc:20 pgd")], false, 0)[0];
    let (mut walker, mut steps) = (Walker::new(config(Listing::Branches), piece, 0), Vec::new());
    let mut run = |walker: &mut Walker, mut program: Program| {
        walker.run(piece, &mut Blocks::default(), &mut program, Bounds::NONE, &mut steps)
    };
    assert_eq!(run(&mut walker, Program { may_grow: true, ..Program::default() }), Pause::Unmapped);
    assert_eq!((walker.time(), walker.next_time(piece)), (0x10, 0x20));
    let program = Program { breakpoint: Some(7), ..one_call() };
    assert_eq!([(); 2].map(|()| run(&mut walker, program.clone())), [Pause::Breakpoint, Pause::End]);
    assert_eq!(words(&steps), ">0 0>7 8>5 5>");
}

/// Rounds of [`counting_loop`] with a PSB+ before each few, and how many instructions they are.
fn long_trace(rounds: &[u8]) -> (Vec<u8>, u64) {
    let part = |(index, &count): (usize, &u8)| {
        let outcomes = "tnt:TT cyc:3 ".repeat(count.into());
        format!("psb tsc:{:x} cbr:14 fup:0 psbend {outcomes} ", 0x1000 * (index + 1))
    };
    let trace: String = rounds.iter().enumerate().map(part).collect();
    (packets(&trace), rounds.iter().map(|&count| 4 * u64::from(count)).sum())
}

fn path(pieces: &[Piece], config: Config) -> Vec<(u64, u64, u64)> {
    let steps = walk(&counting_loop(), pieces, config, |_| Bounds::NONE);
    let samples = steps.iter().filter(|step| step.kind == Kind::Instruction);
    samples.map(|step| (step.from, step.instructions, step.time)).collect()
}

#[test]
fn snapshots_that_do_not_meet_leave_a_gap() {
    let (trace, _) = long_trace(&[20; 4]);
    let quarter = trace.len() / 4;
    let pieces = pieces(&[&trace[..quarter], &trace[2 * quarter - 9..]], true, 0);
    let starts: Vec<_> = pieces.iter().map(|piece| (piece.start_time, piece.follows_gap)).collect();
    assert_eq!(starts, [(0x1000, false), (0x3000, true), (0x4000, false)]);
}

#[test]
fn a_buffer_that_comes_late_extends_the_last_piece() {
    let trace = packets("psb psbend pge:0 tnt:T tnt:TN pgd");
    let (mut cutter, cut) = (Cutter::new(false, 0), trace.len() - 2);
    cutter.push([&trace[..cut], &[0; 3]].concat(), Placement::default());
    let first = cutter.next_piece().unwrap();
    assert!(cutter.next_piece().is_none());
    cutter.push(trace[cut..].to_vec(), Placement { offset: cut as u64, reference: 0 });
    let longer = cutter.next_piece().unwrap();
    let (mut walker, mut steps) = (Walker::new(config(Listing::Branches), &first, 0), Vec::new());
    for piece in [&first, &longer] {
        walker.run(piece, &mut Blocks::default(), &mut counting_loop(), Bounds::NONE, &mut steps);
    }
    assert_eq!((longer.is_extension, words(&steps).as_str()), (true, ">0 1>0 1>0 3>"));
}

/// Code and packets that are often valid, and rarely agree for long.
fn random_case() -> impl Strategy<Value = (Program, Vec<u8>)> {
    let instruction = prop_oneof![
        3 => Just(vec![NOP]),
        4 => (-12..12i8).prop_map(|distance| jne(distance).to_vec()),
        1 => (0..12i8).prop_map(|distance| jmp(distance).to_vec()),
        2 => (0..20u8).prop_map(|distance| call(distance).to_vec()),
        2 => Just(vec![RET]),
        1 => prop::sample::select(vec![JMP_RAX.to_vec(), vec![0xff, 0xd0], SYSCALL.to_vec()]),
    ];
    let named = |names: &'static [&'static str], limit: u64| {
        (prop::sample::select(names), 0..limit)
            .prop_map(|(name, value)| packets(&format!("{name}:{value:x}")))
    };
    let packet = prop_oneof![
        8 => (2..0x80u8).prop_map(|outcomes| vec![outcomes << 1]),
        6 => named(&["tip", "tip", "tip", "fup", "pge", "pgd"], 64),
        5 => named(&["cyc", "cyc", "mtc", "cbr", "tma", "tsc", "ptw"], 32),
        1 => (0..64u64).prop_map(|ip| packets(&format!("psb tsc:{ip:x} fup:{ip:x} psbend"))),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    (prop::collection::vec(instruction, 40), prop::collection::vec(packet, 0..80)).prop_map(|(code, rest)| {
        let trace = [packets("psb tsc:1 tma:0 cbr:a psbend pge:0"), rest.concat()].concat();
        (Program { code: code.concat(), ..Program::default() }, trace)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_path_is_the_same_wherever_buffers_and_pieces_are_cut(
        rounds in prop::collection::vec(0..30u8, 1..8), size in 1..200usize, least_size in 0..300usize, period in 1..9u64,
    ) {
        let (trace, count) = long_trace(&rounds);
        let config = every(Period::Instructions(period));
        let whole = path(&pieces(&[&trace], false, usize::MAX / 2), config);
        prop_assert_eq!(whole.len() as u64, count / period);
        prop_assert_eq!(path(&pieces(&Vec::from_iter(trace.chunks(size)), false, least_size), config), whole);
    }

    #[test]
    fn snapshots_that_overlap_give_each_instruction_once(
        rounds in prop::collection::vec(8..30u8, 4..8), step in 100..200usize, overlap in 120..300usize,
    ) {
        let (trace, _) = long_trace(&rounds);
        let snapshot = |start: usize| &trace[start.saturating_sub(overlap)..trace.len().min(start + step)];
        let snapshots = Vec::from_iter((0..trace.len()).step_by(step).map(snapshot));
        let config = every(Period::Instructions(1));
        prop_assert_eq!(path(&pieces(&snapshots, true, 0), config), path(&pieces(&[&trace], false, 0), config));
    }

    /// Sampling every instruction keeps a walk out of the fast loop.
    #[test]
    fn the_fast_loop_lists_what_the_general_one_does((program, trace) in random_case(), lists_all: bool) {
        let pieces = pieces(&[&trace], false, 0);
        let fast = config(if lists_all { Listing::Branches } else { Listing::CallsAndReturns });
        let mut slow = walk(&program, &pieces, Config { period: Some(Period::Instructions(1)), ..fast }, |_| Bounds::NONE);
        slow.retain(|step| step.kind != Kind::Instruction);
        prop_assert_eq!(walk(&program, &pieces, fast, |_| Bounds::NONE), slow);
    }

    #[test]
    fn pauses_change_nothing((program, trace) in random_case(), ticks in 1..9u64, steps in 1..5usize) {
        let pieces = pieces(&[&trace], false, 0);
        let config = Config { period: Some(Period::Ticks(5)), ..config(Listing::Branches) };
        let paused = walk(&program, &pieces, config, |walker| Bounds { time: walker.time().saturating_add(ticks), steps });
        prop_assert_eq!(paused, walk(&program, &pieces, config, |_| Bounds::NONE));
    }
}
