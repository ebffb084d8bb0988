//! The values of options, as perf spells them. Errors say what was expected.

use std::str::FromStr;
use std::time::Duration;

pub use ferf_events::values::*;

use crate::{ControlPath, Delay, Switch, Synthesis, Threads};

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Delay> {
        let milliseconds = |text: &str| text.parse::<u32>().ok().map(|ms| Duration::from_millis(ms.into()));
        let range =
            |text: &str| text.split_once('-').and_then(|(a, b)| Some([milliseconds(a)?, milliseconds(b)?]));
        match (text, milliseconds(text)) {
            ("-1", _) => Ok(Delay::Indefinite),
            (_, Some(Duration::ZERO)) => Ok(Delay::None),
            (_, Some(delay)) => Ok(Delay::For(delay)),
            _ => (text.split(',').map(range).collect::<Option<Vec<_>>>())
                .map(|ranges| ranges.concat())
                .filter(|times| times.is_sorted_by(|a, b| a < b))
                .map(Delay::Ranges)
                .ok_or_else(|| {
                    format!("expects milliseconds, -1 or rising ranges such as 10-20,30-40, not `{text}`")
                }),
        }
    }
}

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Switch> {
        text.split(',').try_fold(Switch::default(), |switch, part| {
            let seconds = scaled(part, &[('s', 1), ('m', 60), ('h', 3600), ('d', 86400)]);
            match (part, size(part), seconds) {
                ("signal", ..) => Ok(Switch { signal: true, ..switch }),
                (_, Ok(size @ 1..), _) => Ok(Switch { size: Some(size), ..switch }),
                (_, _, Some(seconds @ 1..=0xffff_ffff)) => {
                    Ok(Switch { time: Some(Duration::from_secs(seconds)), ..switch })
                }
                _ => Err(format!("expects signal, a size such as 1G or a time such as 30s, not `{part}`")),
            }
        })
    }
}

impl FromStr for ControlPath {
    type Err = String;

    fn from_str(text: &str) -> Parsed<ControlPath> {
        let invalid = || format!("expects fd:CONTROL[,ACK] or fifo:CONTROL[,ACK], not `{text}`");
        let (kind, rest) = text.split_once(':').ok_or_else(invalid)?;
        let (control, ack) = rest.split_once(',').map_or((rest, None), |(control, ack)| (control, Some(ack)));
        let descriptor = |text: &str| text.parse::<u16>().map(i32::from).map_err(|_| invalid());
        match kind {
            "fd" => Ok(ControlPath::Descriptors(descriptor(control)?, ack.map(descriptor).transpose()?)),
            "fifo" => {
                Ok(ControlPath::Fifos(control.into(), ack.filter(|ack| !ack.is_empty()).map(Into::into)))
            }
            _ => Err(invalid()),
        }
    }
}

impl FromStr for Threads {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Threads> {
        let pair = |pair: &str| match pair.split_once('/') {
            Some((reads, runs)) => Ok((cpus(reads)?, cpus(runs)?)),
            None => {
                Err(format!("expects cpu, core, package, numa or a list such as 0-3/0:4-7/4, not `{text}`"))
            }
        };
        Ok(match text {
            "" | "cpu" => Threads::PerCpu,
            "core" => Threads::PerCore,
            "package" => Threads::PerPackage,
            "numa" => Threads::PerNode,
            _ => Threads::Listed(text.split(':').map(pair).collect::<Parsed<_>>()?),
        })
    }
}

impl FromStr for Synthesis {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Synthesis> {
        let kinds = [("no", 0), ("none", 0), ("task", 1), ("mmap", 3), ("cgroup", 4), ("all", 7)];
        let bits = bits(text, "kinds of synthesis", &kinds)?;
        Ok(Synthesis { tasks: bits & 1 != 0, mappings: bits & 2 != 0, cgroups: bits & 4 != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_spellings_are_read() {
        assert_eq!("1-2,3-4".parse(), Ok(Delay::Ranges([1, 2, 3, 4].map(Duration::from_millis).into())));
        assert_eq!(
            "2m,signal".parse(),
            Ok(Switch { signal: true, size: None, time: Some(Duration::from_secs(120)) })
        );
        assert_eq!("fd:3".parse(), Ok(ControlPath::Descriptors(3, None)));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["2-1", "1-3,2-4", "-2", "1-"] {
            assert!(text.parse::<Delay>().is_err(), "{text}");
        }
        for text in ["0s", "5", "99999999999999999999G", "18446744073709551615s"] {
            assert!(text.parse::<Switch>().is_err(), "{text}");
        }
    }
}
