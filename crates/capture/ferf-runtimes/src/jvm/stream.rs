//! HotSpot's compressed numbers: UNSIGNED5, as Pack200 specifies it.

pub struct Stream<'a> {
    pub bytes: &'a [u8],
    /// See [`super::layout::Layout::number_bias`].
    pub bias: u8,
}

impl Stream<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        const CONTINUES: u8 = 192;
        let mut sum = 0u32;
        for index in 0..5 {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.bias)?) << (6 * index));
            if byte < CONTINUES {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encode(mut number: u32, bias: u8, out: &mut Vec<u8>) {
        let low_codes = 192 - u32::from(bias);
        for _ in 0..4 {
            let Some(rest) = number.checked_sub(low_codes) else { break };
            out.push(192 + (rest % 64) as u8);
            number = rest / 64;
        }
        out.push(number as u8 + bias);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn numbers_of_every_length_come_back(numbers in prop::collection::vec((any::<u32>(), 0..32), 0..20), bias in 0u8..2) {
            let numbers = Vec::from_iter(numbers.into_iter().map(|(number, shift)| number >> shift));
            let mut bytes = Vec::new();
            numbers.iter().for_each(|&number| encode(number, bias, &mut bytes));
            let mut stream = Stream { bytes: &bytes, bias };
            prop_assert_eq!(Vec::from_iter(std::iter::from_fn(|| stream.unsigned())), numbers);
        }
    }
}
