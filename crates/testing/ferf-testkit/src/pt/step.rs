//! Runs a program one instruction at a time, and notes each.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// What an instruction does to the flow of control.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// `nopl 0x7a7a(%rax)`, which a program puts at the top of a loop that [`Run::repeat`] may lengthen.
    Marker,
    /// With its length.
    Conditional(u8),
    Jump,
    IndirectJump,
    /// With the address that it pushed.
    Call(u64),
    IndirectCall(u64),
    Return,
    /// Into or out of the kernel.
    Far,
}

/// An executable mapping: start, length and file offset, and its path.
pub type Mapping = ([u64; 3], String);

/// All that a program did in user space.
#[derive(Clone)]
pub struct Run {
    pub path: Vec<(u64, Kind)>,
    /// Each with the index in `path` of the first instruction after it was made.
    pub mappings: Vec<(usize, Mapping)>,
}

fn kind_of(bytes: &[u8; 16]) -> Kind {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    let prefixes = bytes.iter().take_while(is_prefix).count();
    match bytes[prefixes..] {
        [0x0f, 0x1f, 0x80, 0x7a, 0x7a, ..] => Kind::Marker,
        [0x70..=0x7f | 0xe0..=0xe3, ..] => Kind::Conditional(prefixes as u8 + 2),
        [0x0f, 0x80..=0x8f, ..] => Kind::Conditional(prefixes as u8 + 6),
        [0xe9 | 0xeb, ..] => Kind::Jump,
        [0xe8, ..] => Kind::Call(0),
        [0xff, modrm, ..] if modrm >> 3 & 7 == 2 => Kind::IndirectCall(0),
        [0xff, modrm, ..] if modrm >> 3 & 7 == 4 => Kind::IndirectJump,
        [0xc2 | 0xc3, ..] => Kind::Return,
        [0x0f, 0x05, ..] => Kind::Far,
        _ => Kind::Plain,
    }
}

fn mappings_of(pid: i32) -> Vec<Mapping> {
    let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [range, "r-xp", offset, _, _, path] => {
            let (start, end) = range.split_once('-')?;
            Some(([hex(start), hex(end) - hex(start), hex(offset)], path.to_owned()))
        }
        _ => None,
    };
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines().filter_map(parse).collect()
}

/// It is the same in every process.
pub fn own_vdso() -> Vec<u8> {
    let ([start, size, _], _) =
        mappings_of(std::process::id() as i32).into_iter().find(|it| it.1 == "[vdso]").unwrap();
    let mut image = vec![0; size as usize];
    File::open("/proc/self/mem").unwrap().read_exact_at(&mut image, start).unwrap();
    image
}

/// Waits for the child to stop, and gives its instruction and stack pointers; `None` once it has exited.
fn next_stop(pid: i32) -> Option<(u64, u64)> {
    // Where `user_regs_struct` has them on x86-64.
    const RIP: usize = 16;
    const RSP: usize = 19;
    let (mut status, mut registers) = (0, [0u64; 27]);
    // SAFETY: the pointer is to a live integer.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    if !libc::WIFSTOPPED(status) {
        assert_eq!(status, 0, "the program failed");
        return None;
    }
    assert_eq!(libc::WSTOPSIG(status), libc::SIGTRAP);
    // SAFETY: the array has the size of the structure that the kernel fills.
    assert_eq!(unsafe { libc::ptrace(libc::PTRACE_GETREGS, pid, 0usize, registers.as_mut_ptr()) }, 0);
    Some((registers[RIP], registers[RSP]))
}

/// Keeps this thread and its children on one CPU, where each step is a plain context switch. Holds the earlier set.
struct Pinned(libc::cpu_set_t);

impl Pinned {
    fn here() -> Pinned {
        // SAFETY: an empty set is all zeros, and each call is given a whole set and its size.
        unsafe {
            let (mut earlier, mut one) = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut earlier);
            libc::CPU_SET(libc::sched_getcpu().max(0) as usize, &mut one);
            libc::sched_setaffinity(0, size_of_val(&one), &one);
            Pinned(earlier)
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

impl Run {
    /// Runs an x86-64 program of one thread to its end.
    pub fn of(command: &mut Command) -> Run {
        let _pinned = Pinned::here();
        // SAFETY: the closure makes two system calls, and neither takes a pointer.
        unsafe {
            command.env_clear().pre_exec(|| {
                libc::personality(libc::ADDR_NO_RANDOMIZE as _);
                match libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) {
                    0 => Ok(()),
                    _ => Err(std::io::Error::last_os_error()),
                }
            })
        };
        #[allow(clippy::zombie_processes, reason = "`next_stop` reaps it")]
        let pid = command.spawn().expect("cannot start the program under ptrace").id() as i32;
        let (mut run, mut kinds) = (Run { path: Vec::new(), mappings: Vec::new() }, HashMap::new());
        let mut memory = None;
        while let Some((ip, sp)) = next_stop(pid) {
            let memory = memory.get_or_insert_with(|| File::open(format!("/proc/{pid}/mem")).unwrap());
            let read = |address: u64| {
                let mut bytes = [0; 16];
                memory.read_at(&mut bytes, address).map(|_| bytes).unwrap()
            };
            match run.path.last_mut() {
                Some((_, Kind::Call(pushed) | Kind::IndirectCall(pushed))) => {
                    *pushed = u128::from_le_bytes(read(sp)) as u64
                }
                None | Some((_, Kind::Far)) => {
                    for mapping in mappings_of(pid) {
                        if run.mappings.iter().all(|(_, known)| *known != mapping) {
                            run.mappings.push((run.path.len(), mapping));
                        }
                    }
                }
                _ => {}
            }
            // A string instruction stops after each round, but is one instruction.
            if run.path.last() != Some(&(ip, Kind::Plain)) {
                run.path.push((ip, *kinds.entry(ip).or_insert_with(|| kind_of(&read(ip)))));
            }
            // SAFETY: this request reads no memory of ours.
            assert_eq!(unsafe { libc::ptrace(libc::PTRACE_SINGLESTEP, pid, 0usize, 0usize) }, 0);
        }
        run
    }

    /// The path with its last whole round of the marked loop made `times` times.
    pub fn repeat(&self, times: usize) -> impl Iterator<Item = (u64, Kind)> + Clone {
        let mut markers = (0..self.path.len()).rev().filter(|&index| self.path[index].1 == Kind::Marker);
        let (end, start) = (markers.next().unwrap_or(0), markers.next().unwrap_or(0));
        let rounds = std::iter::repeat_n(&self.path[start..end], times).flatten();
        self.path[..start].iter().chain(rounds).chain(&self.path[end..]).copied()
    }
}
