//! Recordings, each with the truth about it.

use std::ops::Range;

use ferf_testkit::app::*;
use ferf_testkit::recording::At;
use ferf_testkit::scheduler::at_its_end;
use ferf_testkit::scratch::Random;

pub const CUT: &str = "[cut short]";

/// One millisecond of a thread, as it truly was.
pub struct Truth {
    pub at: At,
    pub comm: &'static str,
    pub functions: Vec<&'static str>,
}

impl Truth {
    pub fn leaf(&self) -> &'static str {
        self.functions[self.functions.len() - 1]
    }
}

/// Three threads on two CPUs, with deep, cut and kernel stacks. One thread is still sampled after its exit.
pub fn busy() -> (Script, Vec<Truth>) {
    let (mut script, mut truths, mut random) = (Script::new(&[clock()]), Vec::new(), Random(14));
    script.recording.feature(21, |f| f.u64(thread(0, 1).time).u64(thread(0, 9000).time));
    for time in 1..=9000 {
        let number = random.below(3) as i32;
        let at = At { cpu: random.below(2) as u32, ..thread(number, time) };
        let mut functions = vec![if number == 0 { "main" } else { "work" }];
        functions.extend((0..random.below(4)).map(|_| ["parse", "draw", "malloc"][random.below(3) as usize]));
        match time % 500 {
            0 => functions.extend(["descend"; 300]),
            1..50 => functions.extend(["sys_read", "copy_page"]),
            50..70 if number != 0 => _ = functions.splice(..0, ["?", "?"]),
            70 => _ = script.recording.round(),
            _ => {}
        }
        if time == 8000 {
            script.recording.exit(thread(2, time));
        }
        script.sample(at, &functions.join("|"));
        if functions[0] == "?" {
            functions.splice(..2, [CUT]);
        }
        truths.push(Truth { at, comm: if number == 0 { "app" } else { "worker" }, functions });
    }
    (script, truths)
}

/// A thread's number, some milliseconds, and its stack in them.
type Stretch = (i32, Range<u64>, &'static str);

fn truths(stretches: impl IntoIterator<Item = Stretch>) -> Vec<Truth> {
    let mut truths = Vec::new();
    for (number, milliseconds, stack) in stretches {
        truths.extend(milliseconds.map(|time| Truth {
            at: At { cpu: [0, 2, 1][number as usize], ..at_its_end(thread(number, time)) },
            comm: if number == 0 { "app" } else { "worker" },
            functions: stack.split('|').collect(),
        }));
    }
    truths
}

/// What delays the end of [`ferf_testkit::scheduler::handover`].
const ON_THE_PATH: [Stretch; 7] = [
    (0, 0..100, "main|parse"),
    (1, 100..110, "work|take|schedule|[waiting for a CPU]"),
    (1, 110..400, "work|draw"),
    (1, 400..440, "work|draw|schedule|[waiting for a CPU]"),
    (1, 440..700, "work|draw"),
    (0, 700..730, "main|join|schedule|[waiting for a CPU]"),
    (0, 730..1000, "main|save"),
];
const BESIDE_THE_PATH: [Stretch; 4] = [
    (0, 100..700, "main|join|schedule|[waiting]"),
    (1, 0..100, "work|take|schedule|[waiting]"),
    (1, 700..1000, "work|take|schedule|[waiting]"),
    (2, 0..1000, "work|bystander"),
];

pub fn critical_path() -> Vec<Truth> {
    truths(ON_THE_PATH)
}

pub fn wall_time() -> Vec<Truth> {
    truths(ON_THE_PATH.into_iter().chain(BESIDE_THE_PATH))
}

pub fn running() -> Vec<Truth> {
    truths(ON_THE_PATH.into_iter().chain(BESIDE_THE_PATH).filter(|(.., stack)| !stack.ends_with(']')))
}

/// A program in JavaScript, whose function `hot` V8 has compiled twice.
pub fn javascript() -> Script {
    let mut script = Script::new(&[clock()]).with_jit();
    for (number, milliseconds, stack) in [
        (0, 0..200, "main|jit:Builtin:Call|jit:JS:~hot"),
        (2, 200..450, "main|jit:Builtin:Call|jit:JS:*hot"),
        (0, 450..750, "main|jit:JS:~cold|jit:Builtin:Map"),
        (2, 750..800, "work|jit:Builtin:Collect"),
    ] {
        for time in milliseconds {
            script.sample(At { cpu: number as u32 / 2, ..at_its_end(thread(number, time)) }, stack);
        }
    }
    script
}

pub fn with_interpreter() -> Vec<Truth> {
    truths([
        (0, 0..200, "main|Builtin:Call|JS:hot"),
        (2, 200..450, "main|Builtin:Call|JS:hot"),
        (0, 450..750, "main|JS:cold|Builtin:Map"),
        (2, 750..800, "work|Builtin:Collect"),
    ])
}

pub fn without_interpreter() -> Vec<Truth> {
    truths([
        (0, 0..200, "main|JS:hot"),
        (2, 200..450, "main|JS:hot"),
        (0, 450..750, "main|JS:cold"),
        (2, 750..800, "work|Builtin:Collect"),
    ])
}
