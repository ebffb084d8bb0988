//! Functions by their names, as every view shows them.

use std::sync::Arc;

use ferf_data::CpuMode;
use ferf_session::stack::{BinaryId, FunctionKind, Line, SiteFunction, SiteId, Tables, TextId};
use ferf_stacks::{Numbered, without_jitdump_index};
use foldhash::HashMap;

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
    /// Where in it a frame is, if the profile tells that apart.
    pub place: Option<Arc<Place>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Into the binary.
    pub offset: u64,
    /// The file and the line's number.
    pub line: Option<(Arc<[u8]>, u32)>,
}

impl Function {
    pub fn marker(kind: Kind, name: &[u8]) -> Function {
        Function { kind, name: Some(name.into()), binary: None, place: None }
    }

    /// The file and the number of a frame's line.
    pub fn line(&self) -> Option<(&[u8], u32)> {
        self.place.as_ref()?.line.as_ref().map(|(file, number)| (&**file, *number))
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

/// A [`Function`] by its ids, which are quick to hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Ids {
    kind: Kind,
    name: Option<TextId>,
    binary: Option<BinaryId>,
    /// The offset into the binary, or 0.
    offset: u64,
    line: Option<Line>,
}

/// Numbers the functions that a view meets, and gives them their names at the end.
pub struct Namer<'a> {
    tables: &'a Tables,
    functions: Numbered<Ids>,
    /// By [`SiteId`]: its functions, outermost first. Empty until it is needed.
    sites: Vec<Box<[u32]>>,
}

impl<'a> Namer<'a> {
    pub fn new(tables: &'a Tables) -> Namer<'a> {
        Namer { tables, functions: Numbered::default(), sites: vec![Box::default(); tables.site_count()] }
    }

    /// The number of the frame that stands for the threads of this name.
    pub fn thread(&mut self, name: TextId) -> u32 {
        self.functions.number(Ids {
            kind: Kind::Thread,
            name: Some(name),
            binary: None,
            offset: 0,
            line: None,
        })
    }

    /// The numbers of a site's functions, outermost first.
    pub fn site(&mut self, id: SiteId) -> &[u32] {
        if self.sites[id.index()].is_empty() {
            self.sites[id.index()] = self.describe(id);
        }
        &self.sites[id.index()]
    }

    fn describe(&mut self, site: SiteId) -> Box<[u32]> {
        let site = self.tables.site(site);
        let offset = self.tables.shareable_offset(site).unwrap_or(0);
        let number = |&SiteFunction { function: id, line }: &SiteFunction| {
            let function = self.tables.function(id);
            let kind = match (function.kind, site.mode == CpuMode::Kernel) {
                (FunctionKind::Symbol | FunctionKind::Unnamed, false) => Kind::User,
                (FunctionKind::Symbol | FunctionKind::Unnamed, true) => Kind::Kernel,
                (FunctionKind::Inlined, false) => Kind::InlinedUser,
                (FunctionKind::Inlined, true) => Kind::InlinedKernel,
                (FunctionKind::Unmapped | FunctionKind::Label, _) => Kind::Unmapped,
                (FunctionKind::Cut, _) => Kind::Cut,
                (FunctionKind::Wait, _) => Kind::Wait,
            };
            let name = self.tables.shown_name(id);
            self.functions.number(Ids { kind, name, binary: function.binary, offset, line })
        };
        site.functions.iter().rev().map(number).collect()
    }

    /// The function of each number. Several numbers may have equal ones, which are one function.
    pub fn finish(self) -> Vec<Function> {
        let tables = self.tables;
        let path = |id: BinaryId| without_jitdump_index(&tables.binary(id).name);
        let mut binaries = HashMap::<_, Arc<Binary>>::default();
        for id in self.functions.iter().filter_map(|function| function.binary) {
            let binary = tables.binary(id);
            if binaries.get(&path(id)).is_none_or(|known| binary.build_id() < &known.build_id[..]) {
                let short_name = tables.text(binary.shown_name).to_vec();
                let described =
                    Binary { path: path(id).to_vec(), short_name, build_id: binary.build_id().to_vec() };
                binaries.insert(path(id), Arc::new(described));
            }
        }
        let mut texts = HashMap::<TextId, Arc<[u8]>>::default();
        let mut text = |id| texts.entry(id).or_insert_with(|| tables.text(id).into()).clone();
        let named = |ids: &Ids| {
            let line = ids.line.filter(|line| line.number != 0).map(|line| (text(line.file), line.number));
            Function {
                kind: ids.kind,
                name: ids.name.map(&mut text),
                binary: ids.binary.map(|binary| binaries[&path(binary)].clone()),
                place: (ids.offset != 0).then(|| Arc::new(Place { offset: ids.offset, line })),
            }
        };
        self.functions.iter().map(named).collect()
    }
}
