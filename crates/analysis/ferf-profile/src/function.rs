//! Functions by their names, as every view shows them.

use std::sync::Arc;

use crate::printable;

/// What a frame stands for. The page's script knows these by their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The name of a thread, with which every stack starts.
    Thread,
    User,
    Kernel,
    InlinedUser,
    InlinedKernel,
    /// An address where nothing is mapped, or a label for code that is not known.
    Unmapped,
    /// Stands in for the outer frames of a stack that was cut short.
    Cut,
    /// Ends the stack of a thread that is off the CPU.
    Wait,
}

impl Kind {
    pub fn is_inlined(self) -> bool {
        matches!(self, Kind::InlinedUser | Kind::InlinedKernel)
    }
}

/// Of several builds at one path, the one with the lowest build id stands for all.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary {
    pub path: Vec<u8>,
    /// As `report` prints it.
    pub short_name: Vec<u8>,
    pub build_id: Vec<u8>,
}

impl Binary {
    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub kind: Kind,
    /// `None` for all the code of a binary that has neither symbols nor unwind data.
    pub name: Option<Arc<[u8]>>,
    pub binary: Option<Arc<Binary>>,
    pub(crate) place: Place,
}

/// Where in its function a frame is, as far as the profile tells that apart.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// Into the binary, or 0.
    pub offset: u64,
    /// The file and the line's number.
    pub line: Option<(Arc<[u8]>, u32)>,
}

impl Function {
    pub fn marker(kind: Kind, name: &[u8]) -> Function {
        Function { kind, name: Some(name.into()), binary: None, place: Place::default() }
    }

    /// Whether the two are frames in one function.
    pub fn is_same_but_for_place(&self, other: &Function) -> bool {
        self.kind == other.kind && self.name == other.name && self.binary == other.binary
    }

    /// A frame's offset into its binary.
    pub fn offset(&self) -> Option<u64> {
        Some(self.place.offset).filter(|&offset| offset != 0)
    }

    /// The file and the number of a frame's line.
    pub fn line(&self) -> Option<(&[u8], u32)> {
        self.place.line.as_ref().map(|(file, number)| (&**file, *number))
    }

    /// Its name, or else that of its binary in brackets.
    pub fn label(&self) -> String {
        let text = |name| printable(name).into_owned();
        match (&self.name, self.binary.as_deref().map(Binary::file_name)) {
            (Some(name), _) => text(name),
            (None, Some(file @ [b'[', ..])) => text(file),
            (None, Some(file)) => format!("[{}]", text(file)),
            (None, None) => "[unknown]".into(),
        }
    }
}
