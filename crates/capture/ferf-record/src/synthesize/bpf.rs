//! The BPF programs that are already loaded (see `bpf(2)`).

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use ferf_data::sideband::KernelSymbol;
use ferf_data::write::Batch;

use super::symbols;
use crate::sys;

const PROG_GET_NEXT_ID: i32 = 11;
const PROG_GET_FD_BY_ID: i32 = 13;
const OBJ_GET_INFO_BY_FD: i32 = 15;

const SYMBOL_OF_BPF: u16 = 1;
/// The kernel's limit on the functions of one program.
const MOST_FUNCTIONS: usize = 256;

/// `struct bpf_prog_info`, as far as the sizes of the compiled functions.
#[repr(C)]
#[derive(Default)]
struct Info {
    kind: u32,
    id: u32,
    tag: [u8; 8],
    unused: [u64; 6],
    name: [u8; 16],
    unused_too: [u64; 3],
    address_count: u32,
    size_count: u32,
    addresses: u64,
    sizes: u64,
}

/// # Safety
///
/// Any address in `attributes` must be of memory that the command may write.
unsafe fn bpf<T>(command: i32, attributes: &mut T) -> libc::c_long {
    // SAFETY: the kernel touches no more of the attributes than their size, and the caller vouches for the rest.
    unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(attributes), size_of::<T>()) }
}

fn next_id(after: u32) -> Option<u32> {
    let mut attributes = [after, 0, 0];
    // SAFETY: the attributes hold no address.
    (unsafe { bpf(PROG_GET_NEXT_ID, &mut attributes) } == 0).then_some(attributes[1])
}

/// A program's description, and the address and size of each of its functions.
fn program(id: u32) -> io::Result<(Info, Vec<(u64, u32)>)> {
    #[repr(C)]
    struct Query(i32, u32, u64);

    // SAFETY: the attributes hold no address, and the result is a new descriptor.
    let program: File = unsafe { sys::adopt(bpf(PROG_GET_FD_BY_ID, &mut [id, 0, 0]))? };
    let (mut addresses, mut sizes) = ([0u64; MOST_FUNCTIONS], [0u32; MOST_FUNCTIONS]);
    let mut info = Info {
        address_count: MOST_FUNCTIONS as u32,
        size_count: MOST_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        ..Info::default()
    };
    let mut query = Query(program.as_raw_fd(), size_of::<Info>() as u32, &raw mut info as u64);
    // SAFETY: the description and both arrays have the sizes that the kernel is told.
    sys::check(unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut query) })?;
    Ok((
        info,
        addresses.into_iter().zip(sizes).filter(|&(address, size)| address != 0 && size != 0).collect(),
    ))
}

/// Adds nothing without the privilege to list programs.
pub fn programs(batch: &mut Batch) {
    let ids = std::iter::successors(next_id(0), |&id| next_id(id));
    let programs: Vec<_> = ids.filter_map(|id| program(id).ok()).collect();
    if programs.is_empty() {
        return;
    }
    let kallsyms = std::fs::read("/proc/kallsyms").unwrap_or_default();
    let generated: Vec<_> = symbols(&kallsyms).filter(|symbol| symbol.module == Some(b"[bpf]")).collect();
    // Only kallsyms has a function's whole name, unless net.core.bpf_jit_kallsyms is off.
    let names: HashMap<_, _> = generated.iter().map(|symbol| (symbol.address, symbol.name)).collect();
    for (info, functions) in programs {
        let tag = u64::from_be_bytes(info.tag);
        let short = format!("bpf_prog_{tag:016x}_{}", String::from_utf8_lossy(&info.name));
        for (address, length) in functions {
            let name = names.get(&address).copied().unwrap_or(short.trim_end_matches(['\0', '_']).as_bytes());
            batch.kernel_symbol(&KernelSymbol { address, length, kind: SYMBOL_OF_BPF, flags: 0, name });
        }
        batch.bpf_program(info.id, info.tag);
    }
    let is_glue = |name: &[u8]| name.starts_with(b"bpf_trampoline_") || name.starts_with(b"bpf_dispatcher_");
    for symbol in generated.iter().filter(|symbol| is_glue(symbol.name)) {
        let (address, length, name) = (symbol.address, sys::page_size() as u32, symbol.name);
        batch.kernel_symbol(&KernelSymbol { address, length, kind: SYMBOL_OF_BPF, flags: 0, name });
    }
}
