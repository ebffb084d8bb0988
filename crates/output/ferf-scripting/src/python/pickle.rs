//! Python values in the pickle format, protocol 5 (see Python's `pickletools`).
//!
//! Python reads it in C, so the script's thread spends little on it. Only plain data is ever written.

/// Strings that are sent once and then referred to by number. A string that is not here is sent each time.
const COMMON: &[&str] = &[
    "ip",
    "sym",
    "start",
    "end",
    "binding",
    "name",
    "sym_off",
    "sym_srcline",
    "dso",
    "ev_name",
    "attr",
    "sample",
    "id",
    "stream_id",
    "pid",
    "tid",
    "cpu",
    "time",
    "period",
    "phys_addr",
    "addr",
    "time_enabled",
    "time_running",
    "values",
    "weight",
    "ins_lat",
    "transaction",
    "datasrc",
    "datasrc_decode",
    "cpumode",
    "raw_buf",
    "comm",
    "dso_bid",
    "dso_map_start",
    "dso_map_end",
    "map_pgoff",
    "symbol",
    "symoff",
    "callchain",
    "brstack",
    "brstacksym",
    "process_event",
    "sample_table",
    "call_path_table",
];

const MARK: u8 = b'(';
const EMPTY_LIST: u8 = b']';
const APPEND_ITEMS: u8 = b'e';

/// One pickle, or a piece of one, while it is written.
#[derive(Default)]
pub struct Pickle(pub Vec<u8>);

impl Pickle {
    fn op(&mut self, code: u8) -> &mut Self {
        self.0.push(code);
        self
    }

    fn sized(&mut self, code: u8, bytes: &[u8]) -> &mut Self {
        self.op(code).0.extend((bytes.len() as u64).to_le_bytes());
        self.raw(bytes)
    }

    /// A piece that was written earlier.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// A whole pickle of the one value that `value` writes.
    pub fn message(&mut self, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.begin_message();
        value(self).end_message(start)
    }

    /// Returns where the value starts.
    fn begin_message(&mut self) -> usize {
        const PROTOCOL_AND_FRAME: &[u8] = b"\x80\x05\x95\0\0\0\0\0\0\0\0";
        self.raw(PROTOCOL_AND_FRAME).0.len()
    }

    fn end_message(&mut self, start: usize) -> &mut Self {
        let size = (self.op(b'.').0.len() - start) as u64;
        self.0[start - 8..start].copy_from_slice(&size.to_le_bytes());
        self
    }

    /// Teaches the reader the strings that [`Pickle::word`] refers to. It leaves no value.
    pub fn define_words(&mut self) -> &mut Self {
        COMMON
            .iter()
            .zip(0..)
            .fold(self, |out, (word, index)| out.text(word.as_bytes()).raw(&[b'q', index, b'0']))
    }

    /// A key or a handler's name.
    #[inline]
    pub fn word(&mut self, word: &str) -> &mut Self {
        match COMMON.iter().position(|common| *common == word) {
            Some(index) => self.raw(&[b'h', index as u8]),
            None => self.text(word.as_bytes()),
        }
    }

    /// A `str`. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&mut self, bytes: &[u8]) -> &mut Self {
        let text = String::from_utf8_lossy(bytes);
        match u8::try_from(text.len()) {
            Ok(length) => self.raw(&[0x8c, length]).raw(text.as_bytes()),
            Err(_) => self.sized(0x8d, text.as_bytes()),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.sized(0x8e, bytes)
    }

    pub fn bytearray(&mut self, bytes: &[u8]) -> &mut Self {
        self.sized(0x96, bytes)
    }

    #[inline]
    pub fn int(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        match (i32::try_from(value), i64::try_from(value)) {
            (Ok(small), _) => self.op(b'J').raw(&small.to_le_bytes()),
            (_, Ok(signed)) => self.raw(&[0x8a, 8]).raw(&signed.to_le_bytes()),
            _ => self.raw(&[0x8a, 9]).raw(&value.to_le_bytes()[..9]),
        }
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.op(if value { 0x88 } else { 0x89 })
    }

    pub fn none(&mut self) -> &mut Self {
        self.op(b'N')
    }

    pub fn tuple(&mut self, items: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        items(self.op(MARK)).op(b't')
    }

    pub fn list(&mut self, items: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        items(self.op(EMPTY_LIST).op(MARK)).op(APPEND_ITEMS)
    }

    /// `pairs` writes each key and then its value.
    pub fn dict(&mut self, pairs: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        pairs(self.op(b'}').op(MARK)).op(b'u')
    }

    /// Notes the value just written, so that [`Pickle::again`] can give the same object.
    pub fn remember(&mut self) -> &mut Self {
        self.raw(&[b'q', u8::MAX])
    }

    pub fn again(&mut self) -> &mut Self {
        self.raw(&[b'h', u8::MAX])
    }

    /// One entry of a list of calls: a handler, its arguments, and what `perf_trace_context` answers from.
    pub fn call(
        &mut self,
        handler: &str,
        arguments: impl FnOnce(&mut Self) -> &mut Self,
        context: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        context(self.word(handler).tuple(arguments)).op(0x87)
    }
}

/// Calls, in a series of pickles that are each a short list of them.
#[derive(Default)]
pub struct CallLists {
    out: Pickle,
    /// Where the list that is being written starts.
    start: Option<usize>,
}

impl CallLists {
    /// Python builds all objects of a list before the first call. Those of a list of this many bytes stay in the
    /// CPU's cache, and their memory is used again at once.
    const LIST_SIZE: usize = 16 << 10;

    /// `write` adds whole calls.
    pub fn add(&mut self, write: impl FnOnce(&mut Pickle) -> &mut Pickle) {
        let start = *self.start.get_or_insert_with(|| {
            let start = self.out.begin_message();
            self.out.op(EMPTY_LIST).op(MARK);
            start
        });
        if write(&mut self.out).0.len() - start >= CallLists::LIST_SIZE {
            self.end_list();
        }
    }

    fn end_list(&mut self) {
        if let Some(start) = self.start.take() {
            self.out.op(APPEND_ITEMS).end_message(start);
        }
    }

    /// All that was added since [`CallLists::clear`].
    pub fn finish(&mut self) -> &[u8] {
        self.end_list();
        &self.out.0
    }

    pub fn clear(&mut self) {
        self.out.0.clear();
    }
}
