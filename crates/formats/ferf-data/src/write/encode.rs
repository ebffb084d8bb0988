//! The pieces from which records and features are built.

/// Strings in features are padded to a multiple of this.
const STRING_ALIGNMENT: usize = 64;

/// Appends fields in this machine's byte order.
pub(super) trait Encode {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;

    /// Zeros up to a multiple of `alignment`, counted from `start`.
    fn pad(&mut self, start: usize, alignment: usize) -> &mut Self;

    fn position(&self) -> usize;

    fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn i32(&mut self, value: i32) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    fn words(&mut self, words: impl IntoIterator<Item = u64>) -> &mut Self {
        words.into_iter().fold(self, Self::u64)
    }

    /// `bytes`, cut or padded to `size`.
    fn fixed(&mut self, bytes: &[u8], size: usize) -> &mut Self {
        let bytes = &bytes[..bytes.len().min(size)];
        self.bytes(bytes).bytes(&vec![0; size - bytes.len()])
    }

    /// A string and its NUL, padded to whole words.
    fn c_string(&mut self, text: &[u8]) -> &mut Self {
        let start = self.position();
        self.bytes(text).bytes(&[0]).pad(start, 8)
    }

    fn sized_string(&mut self, text: &[u8]) -> &mut Self {
        let size = (text.len() + 1).next_multiple_of(STRING_ALIGNMENT);
        self.u32(size as u32).fixed(text, size)
    }

    fn list<T>(&mut self, items: &[T], each: impl for<'a> Fn(&'a mut Self, &T) -> &'a mut Self) -> &mut Self {
        items.iter().fold(self.u32(items.len() as u32), each)
    }
}

impl Encode for Vec<u8> {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    fn pad(&mut self, start: usize, alignment: usize) -> &mut Self {
        self.resize(start + (self.len() - start).next_multiple_of(alignment), 0);
        self
    }

    fn position(&self) -> usize {
        self.len()
    }
}

/// Appends a record. One that outgrows the 16 bits of its size is left out, and the result is `false`.
pub(super) fn record(out: &mut Vec<u8>, kind: u32, misc: u16, body: impl FnOnce(&mut Vec<u8>)) -> bool {
    let start = out.len();
    body(out.u32(kind).u16(misc).u16(0));
    let size = u16::try_from(out.pad(start, 8).len() - start);
    match size {
        Ok(size) => out[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes()),
        Err(_) => out.truncate(start),
    }
    size.is_ok()
}
