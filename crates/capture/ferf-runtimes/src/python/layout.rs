//! Where each version of CPython keeps what is read of it, in bytes from the start of each structure.

use ferf_symbols::Binary;

use crate::memory::Read;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// The 13 of 3.13.
    pub minor: u8,
    /// In `_PyRuntime`.
    pub first_interpreter: u64,
    /// In an interpreter.
    pub next_interpreter: u64,
    pub first_thread: u64,
    /// In a thread state. `current` is its frame, or in 3.11 and 3.12 a record on the C stack that has its frame.
    pub next_thread: u64,
    pub pthread: u64,
    pub current: u64,
    /// In a frame. `entry` is the byte that tells where a call of the evaluator begins.
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub entry: u64,
    /// In a code object.
    pub file: u64,
    pub name: u64,
    pub line_table: u64,
    pub first_line: u64,
    pub bytecode: u64,
    /// Where each thread runs its own copy of the bytecode: the frame's index, and the code object's array of them.
    pub copies: Option<(u64, u64)>,
    /// In any object. The size, or a string's length, is the next word.
    pub object_type: u64,
    /// In a string: its bit fields, how far up they have the size of a character, and where the characters start.
    pub text_state: u64,
    pub kind_shift: u32,
    pub ascii_text: u64,
    pub other_text: u64,
}

const PYTHON_3_8: Layout = Layout {
    minor: 8,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    pthread: 176,
    current: 24,
    previous: 24,
    code: 32,
    instruction: 104,
    entry: 0,
    file: 104,
    name: 112,
    line_table: 120,
    first_line: 40,
    bytecode: 0,
    copies: None,
    object_type: 8,
    text_state: 32,
    kind_shift: 2,
    ascii_text: 48,
    other_text: 72,
};

const PYTHON_3_10: Layout = Layout { minor: 10, instruction: 96, ..PYTHON_3_8 };

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    first_interpreter: 40,
    first_thread: 16,
    pthread: 152,
    current: 56,
    previous: 48,
    instruction: 56,
    entry: 68,
    file: 112,
    name: 128,
    line_table: 136,
    first_line: 72,
    bytecode: 184,
    ..PYTHON_3_8
};

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    first_thread: 72,
    pthread: 136,
    previous: 8,
    code: 0,
    entry: 70,
    first_line: 68,
    bytecode: 192,
    ascii_text: 40,
    other_text: 56,
    ..PYTHON_3_11
};

impl Layout {
    /// `None` for a version that is not known, and for an older one whose objects start with links for debugging.
    pub fn of(binary: &Binary) -> Option<Layout> {
        let has = |name| binary.export(name).is_some();
        let has_links = has("_Py_ForgetReference");
        let Some(version) = binary.export("Py_Version") else {
            // Each release before 3.11 is told by a function that it added.
            return match (has("PyConfig_Clear"), has("PyCMethod_New"), has("PyGC_Disable")) {
                _ if has_links => None,
                (false, ..) => None,
                (_, false, _) => Some(PYTHON_3_8),
                (_, _, false) => Some(Layout { minor: 9, ..PYTHON_3_8 }),
                _ => Some(PYTHON_3_10),
            };
        };
        match version.initial.word(0)?.to_le_bytes() {
            [_, _, ..=12, ..] if has_links => None,
            [_, _, 11, 3, ..] => Some(PYTHON_3_11),
            [_, _, 12, 3, ..] => Some(PYTHON_3_12),
            [_, _, minor, 3, ..] => Layout::described(minor, binary.export("_PyRuntime")?.initial),
            _ => None,
        }
    }

    /// From 3.13 on, `_PyRuntime` starts with `_Py_DebugOffsets`. Each release has moved the parts of that.
    fn described(minor: u8, table: &[u8]) -> Option<Layout> {
        // Where its first field of interest is for: a thread, that thread's pthread, a frame, code, an object, a string.
        let [thread, pthread, frame, code, object, text] = match minor {
            13 => [168, 192, 232, 280, 360, 544],
            14 => [192, 216, 256, 320, 408, 624],
            15 => [192, 240, 320, 384, 472, 720],
            _ => return None,
        };
        if !table.starts_with(b"xdebugpy") {
            return None;
        }
        let at = |position: u64| table.word(position).filter(|&offset| offset < 1 << 20);
        let has_copies = at(16)? != 0 && minor >= 14;
        Some(Layout {
            minor,
            first_interpreter: at(40)?,
            next_interpreter: at(64)?,
            first_thread: at(72)?,
            next_thread: at(thread)?,
            pthread: at(pthread)?,
            current: at(thread + 16)?,
            previous: at(frame)?,
            code: at(frame + 8)?,
            instruction: at(frame + 16)?,
            entry: at(frame + 32)?,
            file: at(code)?,
            name: at(code + 16)?,
            line_table: at(code + 24)?,
            first_line: at(code + 32)?,
            bytecode: at(code + 64)?,
            copies: if has_copies { Some((at(frame + 48)?, at(code + 72)?)) } else { None },
            object_type: at(object)?,
            text_state: at(text)?,
            kind_shift: if has_copies { 8 } else { 2 },
            ascii_text: at(text + 16)?,
            other_text: at(text + 16)? + 16,
        })
    }

    /// Where any object of a variable size has that size.
    pub fn size(&self) -> u64 {
        self.object_type + 8
    }
}
