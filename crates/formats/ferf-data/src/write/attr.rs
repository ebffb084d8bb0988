//! `perf_event_attr` as bytes, for files and for the kernel alike.

use super::encode::Encode;
use crate::attr::bit_fields;
use crate::{Attr, Endian};

/// The size of each version of the structure.
const SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];

impl Attr {
    /// The size of the oldest version that has every field in use. Kernels and readers refuse a
    /// version that is newer than they are.
    pub fn smallest_size(&self) -> usize {
        let all = self.to_bytes(SIZES[SIZES.len() - 1]);
        let fits = |&size: &usize| all[size..].iter().all(|&byte| byte == 0);
        SIZES.into_iter().find(fits).unwrap_or(all.len())
    }

    /// The first `size` bytes of the structure, which states that size.
    pub fn to_bytes(&self, size: usize) -> Vec<u8> {
        let mut out = Vec::new();
        out.u32(self.kind).u32(size as u32);
        out.words([self.config, self.sample_period, self.sample_type, self.read_format]);
        out.bytes(&bit_fields(self.flags.to_le_bytes(), Endian::HOST))
            .u32(self.wakeup_events)
            .u32(self.bp_type);
        out.words([self.config1, self.config2, self.branch_sample_type, self.sample_regs_user]);
        out.u32(self.sample_stack_user).i32(self.clockid).u64(self.sample_regs_intr);
        out.u32(self.aux_watermark).u16(self.sample_max_stack).u16(0);
        out.u32(self.aux_sample_size).bytes(&bit_fields(self.aux_action.to_le_bytes(), Endian::HOST));
        out.words([self.sig_data, self.config3, self.config4]);
        out.resize(size, 0);
        out
    }
}
