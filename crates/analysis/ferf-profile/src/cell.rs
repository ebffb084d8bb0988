//! The unit of a profile: what the observations that are alike cost together.

use std::hash::{Hash, Hasher};

use ferf_data::CpuMode;
use ferf_session::stack::{SiteId, Stack};

use crate::{LabelId, MeasureId, Thread};

/// A number of observations, and the sum of their weights in the unit of their measure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub count: u64,
    pub weight: u64,
}

impl std::ops::AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Cost) {
        self.count += other.count;
        self.weight = self.weight.saturating_add(other.weight);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        let mut sum = Cost::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

/// The share of `part` in `whole`; 0 if there is no whole.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// What the observations of one cell have in common. What the [`Detail`](crate::Detail) does not tell apart is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub stack: Stack,
    /// See [`Location::site`](crate::Location::site).
    pub site: SiteId,
    pub thread: Thread,
    /// When its slice of time starts, in nanoseconds on the recording's clock.
    pub time: u64,
    pub cpu: u32,
    pub label: LabelId,
    pub parallelism: u16,
    pub measure: MeasureId,
    pub mode: CpuMode,
    pub has_chain: bool,
    pub is_filtered: bool,
}

impl Key {
    /// Bits that tell most stacks apart.
    #[inline]
    pub(crate) fn code_bits(&self) -> u32 {
        self.site.0 ^ self.stack.callers.0.rotate_left(8) ^ self.stack.leaf.0.rotate_left(20)
    }
}

impl Hash for Key {
    /// Two steps of the hasher, where each field would take its own. That saves 5% of a report or a diff of the
    /// benchmark's `stacks`.
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let joined = |words: [u32; 4]| words.into_iter().fold(0, |all, word| all << 32 | u128::from(word));
        let small = u32::from(self.measure.0) << 16 | u32::from(self.parallelism);
        hasher.write_u128(joined([self.site.0, self.stack.leaf.0, self.stack.callers.0, self.thread.name.0]));
        let others = joined([self.thread.tid as u32, small, self.cpu, self.label.0]);
        hasher.write_u128(others ^ u128::from(self.time));
    }
}

/// What the observations with one [`Key`] add up to.
#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub cost: Cost,
    /// When the first of them was, in nanoseconds.
    pub first_time: u64,
    /// Its thread, also where threads are not told apart.
    pub first_tid: i32,
}

impl std::ops::AddAssign for Cell {
    #[inline(always)]
    fn add_assign(&mut self, other: Cell) {
        self.cost += other.cost;
        if (other.first_time, other.first_tid) < (self.first_time, self.first_tid) {
            self.first_time = other.first_time;
            self.first_tid = other.first_tid;
        }
    }
}
