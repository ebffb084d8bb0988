// main > outer > middle (inlined) > leaf, with iterators below.
use std::collections::BTreeMap;
use std::hint::black_box;

// perf finds no debug data for the first 64 KB of a position-independent file.
std::arch::global_asm!(".pushsection .text.unlikely, \"axR\"", ".skip 0x10000", ".popsection");

#[inline(never)]
fn leaf<T: Into<u64> + Copy>(values: &[T]) -> usize {
    let mut names = BTreeMap::new();
    values.iter().map(|&value| value.into()).for_each(|value| *names.entry((value % 9).to_string()).or_insert(0) += value);
    names.len()
}

#[inline(always)]
fn middle(values: &[u32]) -> usize {
    black_box(leaf(values)) + 1
}

#[inline(never)]
fn outer(rounds: u32) -> usize {
    let values: Vec<u32> = (0..rounds).collect();
    (0..rounds).map(|_| middle(black_box(&values))).sum()
}

fn main() {
    black_box(outer(black_box(800)));
}
