//! Short texts that are kept from one line to the next, and copied without a call.

use ferf_text::Put;

pub const STRIDE: usize = 96;

/// Appends the first `length` bytes of `text`, fastest if that has [`STRIDE`] bytes: a copy of fixed length needs no
/// call, and what is too much is cut off again.
#[inline(always)]
pub fn put_prefix(out: &mut Vec<u8>, text: &[u8], length: usize) {
    let end = out.len() + length;
    match text.first_chunk::<STRIDE>().filter(|_| length <= STRIDE) {
        Some(stride) => out.extend_from_slice(stride),
        None => out.extend_from_slice(&text[..length]),
    }
    out.truncate(end);
}

/// The latest text, and what it was made from.
#[derive(Default)]
pub struct Latest<K> {
    key: Option<K>,
    text: Vec<u8>,
    length: usize,
}

impl<K: PartialEq> Latest<K> {
    pub fn forget(&mut self) {
        self.key = None;
    }

    /// Appends what `write` appends for this key.
    #[inline(always)]
    pub fn put(&mut self, out: &mut Vec<u8>, key: K, write: impl FnOnce(&mut Vec<u8>)) {
        if self.key.as_ref() != Some(&key) {
            self.key = Some(key);
            self.text.clear();
            write(&mut self.text);
            self.length = self.text.len();
            self.text.put(&[0; STRIDE]);
        }
        put_prefix(out, &self.text, self.length);
    }
}
