//! A code object's table of lines, in the three forms that it has had. CPython describes them in `lnotab_notes.txt`
//! and `locations.md`.

/// Runs of bytecode: the offset in bytes at which each ends, and its line or 0.
pub struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn parse(minor: u8, first_line: i32, table: &[u8]) -> Lines {
        let mut runs = Vec::new();
        let mut end = 0u32;
        let mut line = first_line;
        let mut add = |length: u32, line: Option<i32>| {
            end = end.saturating_add(length);
            runs.push((end, line.map_or(0, |line| line.max(0) as u32)));
        };
        match minor {
            ..=9 => {
                for &[length, step] in table.as_chunks().0 {
                    add(length.into(), Some(line));
                    line = line.wrapping_add((step as i8).into());
                }
                add(u32::MAX, Some(line));
            }
            10 => {
                for &[length, step] in table.as_chunks().0 {
                    let step = Some(step as i8).filter(|&step| step != i8::MIN);
                    line = line.wrapping_add(step.unwrap_or(0).into());
                    add(length.into(), step.map(|_| line));
                }
            }
            _ => {
                // Only the first byte of an entry has its top bit set.
                for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                    let step = match entry[0] >> 3 & 15 {
                        15 => None,
                        13 | 14 => Some(signed_number(&entry[1..])),
                        form @ 10..=12 => Some(i32::from(form) - 10),
                        _ => Some(0),
                    };
                    line = line.wrapping_add(step.unwrap_or(0));
                    add(2 * (u32::from(entry[0] & 7) + 1), step.map(|_| line));
                }
            }
        }
        Lines(runs)
    }

    /// The line of the instruction at this offset in bytes, or 0.
    pub fn at(&self, offset: u32) -> u32 {
        self.0.get(self.0.partition_point(|&(end, _)| end <= offset)).map_or(0, |&(_, line)| line)
    }
}

/// Six bits to a byte, the least first, with the sign in the lowest bit.
fn signed_number(bytes: &[u8]) -> i32 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(bytes.len(), |last| last + 1);
    let number = bytes[..length].iter().rev().fold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    let size = (number >> 1) as i32;
    if number & 1 == 0 { size } else { -size }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines(minor: u8, table: &[u8]) -> Vec<u32> {
        let lines = Lines::parse(minor, 10, table);
        (0..5).map(|unit| lines.at(2 * unit)).collect()
    }

    #[test]
    fn each_form_steps_forwards_and_back() {
        assert_eq!(lines(8, &[0, 1, 4, 100, 2, 0xfe]), [11, 11, 111, 109, 109]);
        assert_eq!(lines(10, &[4, 1, 2, 0x80, 2, 0xfe]), [11, 11, 0, 9, 0]);
        // One line on for two units; no line; 100 lines on; 2 back.
        assert_eq!(lines(11, &[0xd9, 0, 4, 0xf8, 0xe8, 0x48, 3, 0xf0, 5, 0, 1, 1]), [11, 11, 0, 111, 109]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_runs_of_any_table_are_in_order(minor in 8u8..13, first_line: i32, table: Vec<u8>) {
            prop_assert!(Lines::parse(minor, first_line, &table).0.is_sorted_by_key(|&(end, _)| end));
        }
    }
}
