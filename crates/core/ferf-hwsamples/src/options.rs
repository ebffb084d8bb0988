//! `--itrace`: which samples to make of a hardware trace.

use ferf_data::CpuSet;

/// How often an instruction is sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    Instructions(u64),
    /// Of the hardware's clock.
    Ticks(u64),
    Nanoseconds(u64),
}

impl Default for Period {
    fn default() -> Period {
        Period::Nanoseconds(100_000)
    }
}

/// The samples that are wanted. Each field names its letter.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wanted {
    /// `i`
    pub instructions: bool,
    /// `y`
    pub cycles: bool,
    /// What follows `i` or `y`.
    pub period: Period,
    /// `b`, `c` or `r`
    pub branches: bool,
    /// `c`: with this or `returns`, other branches are left out.
    pub calls: bool,
    /// `r`
    pub returns: bool,
    /// `x`
    pub transactions: bool,
    /// `w`
    pub ptwrites: bool,
    /// `p`
    pub power: bool,
    /// `o`: samples that other events wrote into the trace.
    pub other_events: bool,
    /// `I`
    pub interrupts: bool,
    /// `e`
    pub errors: bool,
    /// `e-o`
    pub hides_overflows: bool,
    /// `e-l`
    pub hides_losses: bool,
    /// `g`: made samples get a call chain.
    pub callchains: bool,
    /// `G`: recorded samples do.
    pub adds_callchains: bool,
    /// What follows `g` or `G`.
    pub callchain_size: usize,
    /// `l`: made samples get a branch stack.
    pub last_branches: bool,
    /// `L`: recorded samples do.
    pub adds_last_branches: bool,
    /// What follows `l` or `L`.
    pub last_branch_count: usize,
    /// `s`: how many samples to leave out at the start.
    pub skip: u64,
    /// `f`
    pub first_level_cache: bool,
    /// `m`
    pub last_level_cache: bool,
    /// `t`
    pub tlb: bool,
    /// `a`
    pub remote_accesses: bool,
    /// `M`
    pub memory: bool,
    /// `q`, counted.
    pub quick: u32,
    /// `A`
    pub approximates_ipc: bool,
    /// `Z`
    pub is_timeless: bool,
}

/// What a command does with a hardware trace.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TraceOptions {
    /// `None` leaves the choice to the decoder.
    pub wanted: Option<Wanted>,
    /// `--no-itrace`
    pub is_off: bool,
    /// The command lists what happened, as `script` does, rather than adding it up, as `report` does.
    pub lists: bool,
    /// The command says when each call ends, so it needs the returns unless the user chose otherwise.
    pub pairs_calls: bool,
    /// Samples of branches must say how deep in calls they are.
    pub tracks_depth: bool,
    /// Whether instructions or counts of cycles will be asked for.
    pub shows_instructions: bool,
    pub shows_cycles: bool,
    /// Only the buffers of these CPUs are decoded.
    pub cpus: Option<CpuSet>,
    /// Inclusive ranges of nanoseconds, in order, outside which a decoder may skip. An empty list selects all of the time.
    pub times: Vec<(u64, u64)>,
}

const CALLCHAIN_SIZE: usize = 16;
const LAST_BRANCH_COUNT: usize = 64;
const SIZE_LIMIT: u64 = 1024;

impl Wanted {
    /// What a bare `--itrace` stands for. See [`TraceOptions::lists`].
    pub fn usual(lists: bool) -> Wanted {
        let mut wanted = Wanted::default();
        wanted.add_usual(lists);
        wanted
    }

    fn add_usual(&mut self, lists: bool) {
        self.add(if lists { "bxwpoIefmtMac" } else { "bxwpoIefmtMaiy" }).expect("these are all letters");
        self.period = if lists { Period::Instructions(1) } else { Period::default() };
        (self.callchain_size, self.last_branch_count, self.skip) = (CALLCHAIN_SIZE, LAST_BRANCH_COUNT, 0);
    }

    fn add(&mut self, letters: &str) -> Result<(), String> {
        let (rest, mut period) = (&mut Letters(letters), None);
        while let Some(letter) = rest.next() {
            match letter {
                'i' | 'y' => {
                    *(if letter == 'i' { &mut self.instructions } else { &mut self.cycles }) = true;
                    period = Some(rest.period(period.unwrap_or_default())?);
                }
                'b' => self.branches = true,
                'c' => (self.branches, self.calls) = (true, true),
                'r' => (self.branches, self.returns) = (true, true),
                'x' => self.transactions = true,
                'w' => self.ptwrites = true,
                'p' => self.power = true,
                'o' => self.other_events = true,
                'I' => self.interrupts = true,
                'e' => {
                    self.errors = true;
                    while let Some(sign) = rest.next_of("+-") {
                        let flag = rest.next_of("ol").ok_or("`e` takes only -o and -l")?;
                        *(if flag == 'o' { &mut self.hides_overflows } else { &mut self.hides_losses }) |=
                            sign == '-';
                    }
                }
                'g' | 'G' => {
                    *(if letter == 'g' { &mut self.callchains } else { &mut self.adds_callchains }) = true;
                    self.callchain_size = rest.size(letter, CALLCHAIN_SIZE)?;
                }
                'l' | 'L' => {
                    *(if letter == 'l' { &mut self.last_branches } else { &mut self.adds_last_branches }) =
                        true;
                    self.last_branch_count = rest.size(letter, LAST_BRANCH_COUNT)?;
                }
                's' => self.skip = rest.number().ok_or("`s` needs the number of samples to skip")?,
                'f' => self.first_level_cache = true,
                'm' => self.last_level_cache = true,
                't' => self.tlb = true,
                'a' => self.remote_accesses = true,
                'M' => self.memory = true,
                'q' => self.quick += 1,
                'A' => self.approximates_ipc = true,
                'Z' => self.is_timeless = true,
                'd' => {
                    return Err(
                        "`d` is not supported: ferf keeps no decoder log; -D shows the packets".into()
                    );
                }
                'T' => {
                    return Err(
                        "`T` is not supported: it is for CoreSight, which ferf does not decode".into()
                    );
                }
                _ => return Err(format!("`{letter}` is not one of the letters iybcrxwpoIegGlLsfmtaMqAZ")),
            }
        }
        self.period = period.unwrap_or(self.period);
        Ok(())
    }
}

impl TraceOptions {
    /// Applies one `--itrace`, with its letters if it has any. It adds to those before it.
    pub fn add(&mut self, letters: Option<&str>) -> Result<(), String> {
        let wanted = self.wanted.get_or_insert_default();
        match letters {
            Some(letters) => wanted.add(letters)?,
            None => wanted.add_usual(self.lists),
        }
        Ok(())
    }
}

/// What is left of the option's value. Spaces and commas may stand between any two parts.
struct Letters<'a>(&'a str);

impl Letters<'_> {
    fn peek(&mut self) -> Option<char> {
        self.0 = self.0.trim_start_matches([' ', ',']);
        self.0.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|letter| self.0 = &self.0[letter.len_utf8()..])
    }

    fn next_of(&mut self, letters: &str) -> Option<char> {
        self.peek().filter(|&letter| letters.contains(letter)).and_then(|_| self.next())
    }

    fn number(&mut self) -> Option<u64> {
        self.peek().filter(char::is_ascii_digit)?;
        let rest = self.0.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let digits = &std::mem::replace(&mut self.0, rest);
        Some(digits[..digits.len() - rest.len()].parse().unwrap_or(u64::MAX))
    }

    fn size(&mut self, letter: char, usual: usize) -> Result<usize, String> {
        match self.number() {
            None => Ok(usual),
            Some(size @ 1..=SIZE_LIMIT) => Ok(size as usize),
            Some(_) => Err(format!("`{letter}` takes a size from 1 to {SIZE_LIMIT}")),
        }
    }

    /// A number that ends the value keeps the unit of `before`.
    fn period(&mut self, before: Period) -> Result<Period, String> {
        let Some(count) = self.number() else { return Ok(before) };
        Ok(match (self.next(), before) {
            (Some('i'), _) | (None, Period::Instructions(_)) => Period::Instructions(count),
            (Some('t'), _) | (None, Period::Ticks(_)) => Period::Ticks(count),
            (None, Period::Nanoseconds(_)) => Period::Nanoseconds(count),
            (Some(unit), _) => match ("num".find(unit), self.next()) {
                (Some(power), Some('s')) => {
                    Period::Nanoseconds(count.saturating_mul(1000u64.pow(power as u32)))
                }
                _ => return Err("a period ends in i, t, ms, us or ns, as in i100us".into()),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(letters: &str) -> Result<Wanted, String> {
        let mut wanted = Wanted::default();
        wanted.add(letters).map(|()| wanted)
    }

    #[test]
    fn a_period_has_its_unit() {
        for (letters, period) in [
            ("i", Period::Nanoseconds(100_000)),
            ("i0nse", Period::Nanoseconds(0)),
            ("i 2 ms", Period::Nanoseconds(2_000_000)),
            ("i7", Period::Nanoseconds(7)),
            ("i5ii", Period::Instructions(5)),
            ("y9tb", Period::Ticks(9)),
        ] {
            assert_eq!(parse(letters).unwrap().period, period, "{letters}");
        }
    }

    #[test]
    fn letters_take_what_belongs_to_them() {
        let wanted = parse("g8,l e-o s3qq").unwrap();
        assert_eq!(
            (wanted.callchain_size, wanted.last_branch_count, wanted.skip, wanted.quick),
            (8, 64, 3, 2)
        );
        assert!(wanted.hides_overflows && !wanted.hides_losses && !wanted.other_events);
        for letters in ["g0", "l1025", "i5x", "i5m", "s", "e-", "é", "d"] {
            assert!(parse(letters).is_err(), "{letters}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sizes_stay_in_range_whatever_is_typed(letters in prop::collection::vec(prop::sample::select(&b"igGlLesmnut+-, 0199"[..]), 0..12)) {
            if let Ok(wanted) = parse(std::str::from_utf8(&letters).unwrap()) {
                prop_assert!(wanted.callchain_size.max(wanted.last_branch_count) <= SIZE_LIMIT as usize);
            }
        }
    }
}
