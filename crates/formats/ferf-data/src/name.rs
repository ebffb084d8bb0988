//! Comparing the names of threads and events, which is done for every sample.

/// As `==`. A name is short, and comparing it in two overlapping words spares a call.
///
/// An empty one must not reach `memcmp` either. Its pointer is in no page, and glibc's masked load from there takes
/// hundreds of cycles on a CPU with AVX-512.
#[inline(always)]
pub fn is_same_name(name: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
        Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
    }
    name.len() == other.len()
        && match name.len() {
            0..2 => name.first() == other.first(),
            2..4 => ends::<2>(name) == ends::<2>(other),
            4..8 => ends::<4>(name) == ends::<4>(other),
            8..=16 => ends::<8>(name) == ends::<8>(other),
            17..=32 => ends::<16>(name) == ends::<16>(other),
            _ => name == other,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_and_the_length_count() {
        for length in 0..40 {
            let name = vec![b'a'; length];
            assert!(is_same_name(&name, &name.clone()));
            assert!(!is_same_name(&name, &vec![b'a'; length + 1]));
            for index in 0..length {
                let mut other = name.clone();
                other[index] = b'b';
                assert!(!is_same_name(&name, &other), "byte {index} of {length}");
            }
        }
    }
}
