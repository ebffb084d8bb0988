//! `script` keeps the text of chains that come again. What it prints must not show that.

use ferf_testkit::assert_same_text;
use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch};

const PAGES: u64 = 6;

/// Processes that replace their mappings now and then are sampled with chains from one pool. Some of the chains are cut,
/// and some addresses are never mapped. The text is long enough for the cache to start afresh several times.
#[test]
fn a_repeated_chain_is_named_by_what_is_mapped_at_the_time() {
    let random = &mut Random(7);
    let address = |random: &mut Random| (random.below(PAGES + 2) << 12) + 8;
    let pool = Vec::from_iter((0..300).map(|index| Vec::from_iter((0..index % 40).map(|_| address(random)))));
    let mut r = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }], false);
    let mut mapped = vec![vec!["[unknown]".to_owned(); PAGES as usize + 2]; 3];
    let (mut expected, mut samples, mut cut) = (String::new(), 0, 0);
    for step in 1..40_000 {
        let process = random.below(3) as usize;
        let who = at(10 + process as i32, step);
        if step < 12 || random.below(1500) == 0 {
            let (page, name) = (random.below(PAGES), format!("/made-up/{}{step}", "long/".repeat(20)));
            r.mmap(who, [page << 12, 1 << 12, 0], &name);
            mapped[process][page as usize] = name;
            continue;
        }
        let frames = [&[address(random)], &pool[random.below(300) as usize][..]].concat();
        let is_cut = random.below(4) == 0;
        let chain = [&[CONTEXT_USER], &frames[..], is_cut.then_some(CONTEXT_USER).as_slice()].concat();
        r.sample(USER, who, frames[0], |f| f.counted(&chain));
        expected.push('\n');
        expected.extend(
            frames.iter().map(|at| format!("\t{at:16x} ({})\n", mapped[process][*at as usize >> 12])),
        );
        expected.push('\n');
        samples += 1;
        cut += u32::from(is_cut);
    }
    let scratch = Scratch::with(&r);
    for jobs in [1, 3] {
        let ran = scratch.ferf(&format!("script -v -F ip,dso --jobs {jobs}"));
        ran.assert_said(&[&format!("  {cut} ("), &format!("of {samples} stacks were cut short")]);
        assert_same_text(expected.as_bytes(), ran.ok().as_bytes(), "the stacks");
    }
}
