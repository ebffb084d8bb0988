//! Sets of CPUs, as text (`0-3,8`) and as records store them.

use std::fmt;

use crate::Malformed;
use crate::bytes::Cursor;

/// A set of CPU numbers. -1 stands for "any CPU".
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CpuSet {
    /// Inclusive, sorted, and neither overlapping nor adjacent.
    ranges: Vec<(i32, i32)>,
}

impl CpuSet {
    fn from_ranges(mut given: Vec<(i32, i32)>) -> CpuSet {
        given.sort_unstable();
        let mut ranges: Vec<(i32, i32)> = Vec::new();
        for (first, last) in given {
            match ranges.last_mut() {
                Some(previous) if first <= previous.1.saturating_add(1) => previous.1 = previous.1.max(last),
                _ => ranges.push((first, last)),
            }
        }
        CpuSet { ranges }
    }

    /// Reads a list such as `0-3,8`.
    pub fn from_list(list: &str) -> Option<CpuSet> {
        let number = |text: &str| text.trim().parse::<u16>().ok().map(i32::from);
        let ranges = list.split(',').filter(|part| !part.trim().is_empty()).map(|part| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last)
        });
        ranges.collect::<Option<_>>().map(CpuSet::from_ranges)
    }

    /// The numbers of the bits that are set in `words`, each `width` bits wide.
    pub(crate) fn from_mask(words: impl Iterator<Item = u64>, width: i32) -> CpuSet {
        let bases = (0..i32::MAX - width).step_by(width as usize);
        let set = words.zip(bases).flat_map(|(word, base)| {
            (0..width).filter(move |bit| word >> bit & 1 == 1).map(move |bit| (base + bit, base + bit))
        });
        CpuSet::from_ranges(set.collect())
    }

    /// Reads any of the three stored forms: a list, a mask or a range.
    pub(crate) fn parse(c: &mut Cursor) -> Result<CpuSet, Malformed> {
        let cpu = |number: u16| if number == u16::MAX { -1 } else { i32::from(number) };
        match c.u16()? {
            0 => {
                let count = c.u16()?;
                let cpus = c.repeat(count.into(), |c| c.u16().map(cpu))?;
                Ok(CpuSet::from_ranges(cpus.into_iter().map(|cpu| (cpu, cpu)).collect()))
            }
            1 => match (c.u16()?, c.u16()?) {
                (count, 4) => {
                    Ok(CpuSet::from_mask(c.repeat(count.into(), Cursor::u32)?.into_iter().map(u64::from), 32))
                }
                (count, 8) => {
                    c.take(4)?;
                    Ok(CpuSet::from_mask(c.words(count.into())?.iter(), 64))
                }
                (_, size) => Err(Malformed::new(format_args!("a CPU mask has words of {size} bytes"))),
            },
            2 => {
                let [any, _] = c.array()?;
                let range = (cpu(c.u16()?), cpu(c.u16()?));
                Ok(CpuSet::from_ranges(if any != 0 { vec![(-1, -1), range] } else { vec![range] }))
            }
            other => Err(Malformed::new(format_args!("a CPU map has the unknown form {other}"))),
        }
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: i32) -> bool {
        self.ranges.iter().any(|&(first, last)| (first..=last).contains(&cpu))
    }

    /// The members, in increasing order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = i32> + '_ {
        self.ranges.iter().flat_map(|&(first, last)| first..=last)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, &(first, last)) in self.ranges.iter().enumerate() {
            write!(f, "{}{first}", if index == 0 { "" } else { "," })?;
            if last != first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Endian;

    #[test]
    fn lists_are_sorted_and_merged() {
        assert_eq!(CpuSet::from_list("8, 2-3,0-1,3").unwrap().to_string(), "0-3,8");
        assert_eq!(CpuSet::from_list("3-1"), None);
        assert_eq!(CpuSet::from_list("x"), None);
    }

    #[test]
    fn each_stored_form_is_read() {
        let read = |halves: &[u16]| {
            let bytes: Vec<u8> = halves.iter().flat_map(|half| half.to_le_bytes()).collect();
            CpuSet::parse(&mut Cursor::new(&bytes, Endian::Little)).unwrap().to_string()
        };
        assert_eq!(read(&[0, 3, 5, 1, 2]), "1-2,5");
        assert_eq!(read(&[0, 1, u16::MAX]), "-1");
        assert_eq!(read(&[1, 2, 4, 0b1011, 0, 1, 0]), "0-1,3,32");
        assert_eq!(read(&[1, 1, 8, 0, 0, 1, 0, 0, 0x8000]), "0,63");
        assert_eq!(read(&[2, 0, 4, 7]), "4-7");
    }
}
