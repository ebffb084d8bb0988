//! Confidence intervals whose unit is the run.
//!
//! A busy machine makes a few runs far slower than the rest. So means are trimmed by a fifth at each end, and their
//! errors come from winsorised variances: Tukey and McLaughlin's interval for pairs, and Yuen's for two groups.

use statrs::distribution::{ContinuousCDF, StudentsT};

const TRIM: f64 = 0.2;
/// The numbers of pairs at which the runs so far are judged. They are even, so that each side has been first as often.
const LOOKS: [usize; 14] = [6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024];

/// How the two sides' runs belong together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Design {
    /// The runs at one index were made one after the other, so the machine's drift cancels.
    Paired,
    Independent,
}

/// Whether to judge after this many pairs.
pub fn is_look(pairs: usize) -> bool {
    LOOKS.contains(&pairs)
}

/// The chance of a false alarm that one look may take, for all looks together to take `level` (Bonferroni). The end
/// of the budget is one more look.
pub fn level_at(level: f64, design: Design) -> f64 {
    if design == Design::Paired { level / (LOOKS.len() + 1) as f64 } else { level }
}

/// A difference of means, with its standard error and the degrees of freedom of that.
#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
    pub freedom: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub value: f64,
    pub high: f64,
}

impl Estimate {
    /// The trimmed mean. With one value, nothing is known of its error.
    pub fn mean(values: &[f64]) -> Estimate {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (count, cut) = (sorted.len(), (TRIM * sorted.len() as f64) as usize);
        let middle = &sorted[cut..count - cut];
        let kept = middle.len() as f64;
        let winsorised = || sorted.iter().map(|value| value.max(middle[0]).min(middle[middle.len() - 1]));
        let centre = winsorised().sum::<f64>() / count as f64;
        let squares: f64 = winsorised().map(|value| (value - centre).powi(2)).sum();
        let error = if middle.len() > 1 { (squares / (kept * (kept - 1.0))).sqrt() } else { 0.0 };
        Estimate { value: middle.iter().sum::<f64>() / kept, error, freedom: kept - 1.0 }
    }

    /// `new` less `old`.
    pub fn difference(old: &[f64], new: &[f64], design: Design) -> Estimate {
        if design == Design::Paired {
            return Estimate::mean(&Vec::from_iter(old.iter().zip(new).map(|(old, new)| new - old)));
        }
        let [mut old, mut new] = [old, new].map(Estimate::mean);
        // A lone run is taken to vary as the other side's runs do.
        for (lone, other) in [(0, 1), (1, 0)] {
            let sides = [&mut old, &mut new];
            if sides[lone].freedom == 0.0 {
                (sides[lone].error, sides[lone].freedom) =
                    (sides[other].error * (sides[other].freedom + 1.0).sqrt(), sides[other].freedom);
            }
        }
        let variance = old.error.powi(2) + new.error.powi(2);
        let freedom =
            variance.powi(2) / [old, new].iter().map(|side| side.error.powi(4) / side.freedom).sum::<f64>();
        Estimate {
            value: new.value - old.value,
            error: variance.sqrt(),
            freedom: if freedom.is_finite() { freedom } else { 0.0 },
        }
    }

    /// With an error no smaller than `least`, such as that of sampling. Where runs tell nothing, that is all there is.
    pub fn at_least(self, least: f64) -> Estimate {
        Estimate {
            error: self.error.max(least),
            freedom: if self.freedom > 0.0 { self.freedom } else { 1e6 },
            ..self
        }
    }

    /// It misses the truth with the chance `level`.
    pub fn interval(self, level: f64) -> Interval {
        let quantile = StudentsT::new(0.0, 1.0, self.freedom)
            .map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - level / 2.0));
        let reach = if quantile.is_finite() { quantile * self.error } else { f64::INFINITY };
        Interval { low: self.value - reach, value: self.value, high: self.value + reach }
    }
}

impl Interval {
    /// The change from `old` to `new` in percent, by the logarithms of the runs. `least_error` is a share.
    pub fn of_ratio(
        old: &[f64],
        new: &[f64],
        design: Design,
        least_error: Option<f64>,
        level: f64,
    ) -> Interval {
        let [old, new] = [old, new].map(|runs| Vec::from_iter(runs.iter().map(|value| value.max(1.0).ln())));
        let estimate = Estimate::difference(&old, &new, design);
        let Interval { low, value, high } =
            least_error.map_or(estimate, |least| estimate.at_least(least)).interval(level);
        let [low, value, high] = [low, value, high].map(|logarithm| 100.0 * logarithm.exp_m1());
        Interval { low, value, high }
    }

    pub fn excludes_zero(&self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    #[test]
    fn a_trimmed_mean_and_its_interval_are_those_of_the_formula() {
        // Winsorised, these are 2, 2, 3, 4, 4: their squares about 3 add up to 4, and three values are kept.
        let mean = Estimate::mean(&[100.0, 3.0, 2.0, 4.0, 1.0]);
        assert_eq!((mean.value, mean.freedom), (3.0, 2.0));
        assert!((mean.interval(0.05).high - (3.0 + 4.302_653 * (4.0f64 / 6.0).sqrt())).abs() < 1e-4);
    }

    /// The share of comparisons that stop with a change, on a machine that drifts and sometimes stalls.
    fn alarms(slowdown: f64) -> f64 {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[21; 32]);
        let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let alarms = (0..300).filter(|_| {
            let (mut runs, mut speed) = ([Vec::new(), Vec::new()], 1000.0);
            (1..=64).any(|pairs| {
                for side in [pairs % 2, 1 - pairs % 2] {
                    speed *= 0.98 + 0.04 * uniform();
                    let noise = (1.0 + 0.1 * uniform()) * if uniform() < 0.08 { 2.0 } else { 1.0 };
                    runs[side].push(speed * noise * [1.0, slowdown][side]);
                }
                let level = level_at(0.02, Design::Paired);
                is_look(pairs)
                    && Interval::of_ratio(&runs[0], &runs[1], Design::Paired, None, level).excludes_zero()
            })
        });
        alarms.count() as f64 / 300.0
    }

    #[test]
    fn looking_often_raises_few_false_alarms_and_finds_a_true_change() {
        assert!(alarms(1.0) <= 0.02, "{}", alarms(1.0));
        assert!(alarms(1.1) >= 0.95, "{}", alarms(1.1));
    }
}
