//! Bounded reading of integers and strings in either byte order.

use crate::Malformed;

/// The byte order of the machine that made a recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Endian {
    /// Least significant byte first.
    #[default]
    Little,
    /// Most significant byte first.
    Big,
}

impl Endian {
    /// This machine's.
    pub const HOST: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };
}

macro_rules! integers {
    ($($int:ident),*) => {
        impl Endian {
            $(
                #[inline]
                pub(crate) fn $int(self, bytes: [u8; size_of::<$int>()]) -> $int {
                    match self {
                        Endian::Little => $int::from_le_bytes(bytes),
                        Endian::Big => $int::from_be_bytes(bytes),
                    }
                }
            )*
        }

        impl Cursor<'_> {
            $(
                #[inline]
                pub fn $int(&mut self) -> Result<$int, Malformed> {
                    Ok(self.endian.$int(self.array()?))
                }
            )*
        }
    };
}
integers!(u16, u32, i32, u64);

/// An array of 64-bit words inside a record.
#[derive(Debug, Clone, Copy, Default)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Words<'a> {
        Words { words: bytes.as_chunks().0, endian }
    }

    /// The number of words.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|word| self.endian.u64(*word))
    }

    /// Every word, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        let endian = self.endian;
        self.words.iter().map(move |word| endian.u64(*word))
    }

    /// The words as they are stored.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.words.as_flattened()
    }

    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }
}

/// Reads fields in order and never past the end of its bytes.
#[derive(Debug, Clone)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Cursor { rest: bytes, endian }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn endian(&self) -> Endian {
        self.endian
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk().ok_or_else(|| short(N as u64, self.rest.len()))?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8], Malformed> {
        let parts = usize::try_from(count).ok().and_then(|count| self.rest.split_at_checked(count));
        let (head, rest) = parts.ok_or_else(|| short(count, self.rest.len()))?;
        self.rest = rest;
        Ok(head)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Malformed> {
        Ok(Words::new(self.take(count.saturating_mul(8))?, self.endian))
    }

    /// A string that ends with NUL. The cursor stops after the NUL.
    pub fn c_string(&mut self) -> Result<&'a [u8], Malformed> {
        let end = memchr::memchr(0, self.rest).ok_or_else(|| Malformed::new("a name has no end"))?;
        let string = &self.rest[..end];
        self.rest = &self.rest[end + 1..];
        Ok(string)
    }

    /// A string in a field of `size` bytes, padded with NULs.
    pub fn padded_string(&mut self, size: u64) -> Result<&'a [u8], Malformed> {
        Ok(until_nul(self.take(size)?))
    }

    /// The string form of header features: a 32-bit size, then a padded string.
    pub fn sized_string(&mut self) -> Result<Vec<u8>, Malformed> {
        let size = self.u32()?;
        Ok(self.padded_string(size.into())?.to_vec())
    }

    /// `count` items. Each must consume bytes, so a false count fails before it allocates much.
    pub fn repeat<T>(
        &mut self,
        count: u64,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..count).map(|_| item(self)).collect()
    }

    /// A 32-bit count, then as many items.
    pub fn list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        let count = self.u32()?;
        self.repeat(count.into(), item)
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

#[cold]
fn short(wanted: u64, left: usize) -> Malformed {
    Malformed::new(format_args!("a field needs {wanted} bytes where {left} are left"))
}
