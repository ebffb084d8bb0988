//! Three functions of about equal cost. The first argument is the percentage of its usual work that `planted` does.

#[inline(always)]
fn stir<const SHIFT: u32>(state: u64, rounds: u64) -> u64 {
    (0..rounds).fold(state, |state, _| (state ^ state >> SHIFT).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[inline(never)]
fn first(state: u64) -> u64 {
    stir::<27>(state, 100_000)
}

#[inline(never)]
fn planted(state: u64, percent: u64) -> u64 {
    stir::<29>(state, 1000 * percent)
}

#[inline(never)]
fn last(state: u64) -> u64 {
    stir::<31>(state, 100_000)
}

fn main() {
    let percent = std::env::args().nth(1).and_then(|word| word.parse().ok()).unwrap_or(100);
    std::hint::black_box((0..100).fold(1, |state, _| last(planted(first(state), percent))));
}
