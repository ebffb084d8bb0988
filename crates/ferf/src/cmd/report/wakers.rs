//! `ferf report --wakers`: waiting time, by who waited and who ended the wait.

use ferf_profile::wakers::Pair;
use ferf_text::{duration, put, shortened};

use super::Options;
use crate::elapsed::{RECIPE, Waits, pairs};
use crate::{Failure, output};

/// How many functions of a stack are shown, unless `--max-stack` says.
const FRAMES: usize = 8;
/// Without `--percent-limit`, pairs with a smaller share are left out.
const LEAST_PERCENT: f64 = 0.1;

pub fn run(options: Options) -> Result<(), Failure> {
    let waits = Waits::read(&options.input)?;
    if !waits.model.contents.knows_wakes {
        return Err(waits.failure(format_args!("it has no wake-ups; as root, {RECIPE}")));
    }
    waits.check()?;
    let (pairs, mut out) = (pairs(&options.input, &waits)?, Vec::new());
    let total: u64 = pairs.iter().map(|pair| pair.nanoseconds).sum();
    let frames = Some(options.input.policy.max_frames).filter(|&most| most != usize::MAX).unwrap_or(FRAMES);
    let least =
        if options.table.percent_limit > 0.0 { options.table.percent_limit.into() } else { LEAST_PERCENT };
    put!(
        &mut out,
        "# Threads were blocked for {} in all. Stacks start at the innermost function.\n",
        duration(total)
    );
    put!(&mut out, "#\n#  Share        Time\n#\n");
    for Pair { waiter, waker, nanoseconds } in pairs {
        let share = ferf_text::percent(nanoseconds, total);
        if share >= least {
            put!(
                &mut out,
                "{share:7.2}%  {:>10}  {}\n",
                duration(nanoseconds),
                shortened(&waiter.text(frames))
            );
            put!(&mut out, "{:>20}  {}\n\n", "woken by", shortened(&waker.text(frames)));
        }
    }
    crate::diagnostics::conclude(&waits.summary, options.input.is_verbose());
    output::print(&out)
}
