//! The machine code at an address, as it was at that moment.

use ferf_data::CpuMode;

use crate::Task;

impl Task<'_> {
    /// Copies what is known of the code from `address` on. Returns how many bytes, and whether it is 64-bit code.
    pub fn read_code(&self, mode: CpuMode, address: u64, into: &mut [u8]) -> (usize, bool) {
        if mode == CpuMode::Kernel {
            return (self.read_kernel_code(address, into), true);
        }
        let Some(mapping) = self.space.find(address).filter(|_| mode == CpuMode::User) else {
            return (0, true);
        };
        let Some((code, is_64_bit)) = mapping.file.code_at(address.wrapping_add(mapping.bias)) else {
            return (0, true);
        };
        let count = code.len().min(into.len());
        into[..count].copy_from_slice(&code[..count]);
        (count, is_64_bit)
    }

    /// The image, with what the kernel has written over it. Trampolines are made by such writes alone.
    fn read_kernel_code(&self, address: u64, into: &mut [u8]) -> usize {
        let kernel = &self.world.kernel;
        let mut known = kernel.image.as_ref().map_or(0, |image| image.get().read_code(address, into));
        let mut done = 0;
        while let Some(at) = address.checked_add(done as u64).filter(|_| done < into.len() && done <= known) {
            let room = (into.len() - done) as u64;
            done += match kernel.pokes.find_or_gap(at) {
                Ok(poke) => {
                    let (count, skipped) =
                        (room.min(poke.end - at) as usize, at.wrapping_add(poke.bias) as usize);
                    into[done..][..count].copy_from_slice(&poke.file[skipped..][..count]);
                    known = known.max(done + count);
                    count
                }
                Err(gap) => room.min(gap.end - at).max(1) as usize,
            };
        }
        known
    }
}
