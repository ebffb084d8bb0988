//! The binaries, functions, sites and stacks of a run. They only grow, and are read without locks.

use std::borrow::Borrow;
use std::sync::Arc;

use ferf_data::{BuildId, CpuMode};
use ferf_machine::{Dso, FileAddress, Image, VirtAddr};

use crate::{Interner, Language, Stack};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// Ids count up from 0, so a consumer's own cache can be an array.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// Stands for a name or a path.
    TextId;
    /// Stands for a [`Binary`].
    BinaryId;
    /// Stands for a [`Function`].
    FunctionId;
    /// Stands for a [`Site`].
    SiteId;
    /// Stands for a list of sites, innermost first.
    StackId;
}

impl SiteId {
    /// Any address at which nothing is mapped.
    pub const UNMAPPED: SiteId = SiteId(0);
    /// Stands in for the missing outer frames of a stack that was cut short.
    pub const CUT: SiteId = SiteId(1);
}

impl StackId {
    /// No sites at all.
    pub const EMPTY: StackId = StackId(0);
}

/// An offset into a binary's file. Where there is no file, as for kallsyms or a JIT map, it is the address itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// Where a binary's contents come from.
#[derive(Clone)]
pub enum Code {
    Mapped(Arc<Dso>),
    /// The kernel's image or one of its modules.
    Kernel(Arc<Image>),
}

/// Tells binaries apart. Loading a module makes a new kernel image, so the kernel's parts go by name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum BinaryKey {
    Mapped(u32),
    Kernel(Box<[u8]>),
}

/// A program, a library, a JIT map, the kernel or a module.
pub struct Binary {
    pub(crate) key: BinaryKey,
    /// As `script` prints it.
    pub name: Box<[u8]>,
    /// The file behind a name such as `[kernel.kallsyms]`, when there is one.
    pub long_name: Box<[u8]>,
    /// As `report` prints it.
    pub short_name: TextId,
    /// The same, as profiles show it: a jitdump makes a binary of each function, and all those have one name.
    pub shown_name: TextId,
    /// Whether its offsets count from the start of a file.
    pub is_object_file: bool,
    /// Whether that file is an image of the kernel's memory.
    pub is_kcore: bool,
    pub is_kernel: bool,
    pub code: Code,
    pub(crate) recorded_build_id: Option<BuildId>,
}

impl Borrow<BinaryKey> for Binary {
    fn borrow(&self) -> &BinaryKey {
        &self.key
    }
}

impl Binary {
    /// The recorded build id, or else that of the file that was found. Empty if there is neither.
    pub fn build_id(&self) -> &[u8] {
        let of_file = || match &self.code {
            Code::Mapped(dso) => dso.binary()?.build_id(),
            Code::Kernel(_) => None,
        };
        self.recorded_build_id.as_ref().map(BuildId::as_bytes).or_else(of_file).unwrap_or_default()
    }
}

/// What a [`Function`] stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    Symbol,
    /// A function that was inlined into the symbol whose bounds it has.
    Inlined,
    /// Code of a binary that no symbol covers: one function, if its unwind data gives it bounds.
    Unnamed,
    /// An address at which nothing is mapped.
    Unmapped,
    /// See [`SiteId::CUT`].
    Cut,
    /// No code, but words that end a stack, such as `[not sampled]`.
    Label,
    /// A label that says what a thread is off the CPU for.
    Wait,
}

/// One function of one binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    pub kind: FunctionKind,
    /// `None` for code without a symbol.
    pub name: Option<TextId>,
    pub binary: Option<BinaryId>,
    /// The symbol's first byte; 0 where the function's bounds are not known.
    pub start: FileOffset,
    /// One past its last byte.
    pub end: FileOffset,
    /// As `start`, but the same wherever the kernel was loaded.
    pub relative_start: u64,
    /// Where it starts in memory, if it is the kernel's.
    pub kernel_address: VirtAddr,
    /// The symbol's `STB_*`.
    pub binding: u8,
}

impl Function {
    pub(crate) const fn without_symbol(kind: FunctionKind, binary: Option<BinaryId>) -> Function {
        let (start, end) = (FileOffset(0), FileOffset(0));
        Function {
            kind,
            name: None,
            binary,
            start,
            end,
            relative_start: 0,
            kernel_address: VirtAddr(0),
            binding: 0,
        }
    }
}

/// A line of a source file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    /// The path as the compiler wrote it.
    pub file: TextId,
    /// From 1; 0 for code that belongs to no line.
    pub number: u32,
}

/// One of the functions at a site.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SiteFunction {
    pub function: FunctionId,
    /// Where it is executing, or where it calls the next function inwards. See [`Policy::lines`](crate::Policy).
    pub line: Option<Line>,
}

/// Where exactly a site is. What the [`Grain`](crate::Grain) does not tell apart is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Position {
    /// Of the address as it was recorded.
    pub offset: FileOffset,
    /// As `offset`, but the same wherever the kernel was loaded.
    pub relative: u64,
    /// The address that `objdump` shows. Only with [`Policy::lines`](crate::Policy).
    pub link_address: u64,
    pub address: VirtAddr,
    /// The size of the mapping in bytes, which is known wherever `address` is.
    pub mapping_size: u64,
}

/// All that the policy wants to know about a frame. Addresses that are alike in all of it share a site.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Site {
    /// Innermost first. The last is the one with the symbol, and is always there.
    pub functions: Box<[SiteFunction]>,
    /// `None` where nothing is mapped.
    pub binary: Option<BinaryId>,
    pub mode: CpuMode,
    pub position: Position,
}

impl Site {
    /// The function that the others were inlined into.
    #[inline]
    pub fn outermost(&self) -> SiteFunction {
        self.functions[self.functions.len() - 1]
    }
}

/// A symbol that some thread has met. It spares the others the hashing of a long name.
pub(crate) struct KnownSymbol {
    pub start: FileAddress,
    pub function: FunctionId,
    /// The site that has nothing but that function.
    pub site: SiteId,
}

impl Borrow<FileAddress> for KnownSymbol {
    fn borrow(&self) -> &FileAddress {
        &self.start
    }
}

/// What the ids of a run stand for.
pub struct Tables {
    pub(crate) texts: Interner<Box<[u8]>>,
    pub(crate) binaries: Interner<Binary>,
    pub(crate) symbols: Interner<KnownSymbol>,
    pub(crate) functions: Interner<Function>,
    pub(crate) sites: Interner<Site>,
    pub(crate) stacks: Interner<Box<[SiteId]>>,
}

impl Default for Tables {
    fn default() -> Tables {
        let tables = Tables {
            texts: Interner::default(),
            binaries: Interner::default(),
            symbols: Interner::default(),
            functions: Interner::default(),
            sites: Interner::default(),
            stacks: Interner::default(),
        };
        let cut = Function {
            name: Some(tables.intern_text(b"[cut short]")),
            ..Function::without_symbol(FunctionKind::Cut, None)
        };
        // In the order of the constants of `SiteId`.
        for function in [Function::without_symbol(FunctionKind::Unmapped, None), cut] {
            let functions = [SiteFunction { function: tables.intern_function(function), line: None }].into();
            tables.intern_site(Site {
                functions,
                binary: None,
                mode: CpuMode::User,
                position: Position::default(),
            });
        }
        tables.intern_stack(&[]);
        tables
    }
}

impl Tables {
    /// Consumers may number their own texts here too.
    pub fn intern_text(&self, text: &[u8]) -> TextId {
        TextId(self.texts.intern_with(text, || text.into()))
    }

    pub(crate) fn intern_function(&self, function: Function) -> FunctionId {
        FunctionId(self.functions.intern(&function))
    }

    pub(crate) fn intern_site(&self, site: Site) -> SiteId {
        SiteId(self.sites.intern_owned(site))
    }

    pub(crate) fn intern_stack(&self, sites: &[SiteId]) -> StackId {
        StackId(self.stacks.intern_with(sites, || sites.into()))
    }

    /// The site of a frame that has a name and no address. `kind` is that of a label or a wait.
    pub fn label_site(&self, kind: FunctionKind, name: &str) -> SiteId {
        let name = Some(self.intern_text(name.as_bytes()));
        let function = self.intern_function(Function { name, ..Function::without_symbol(kind, None) });
        let functions = [SiteFunction { function, line: None }].into();
        self.intern_site(Site { functions, ..self.site(SiteId::UNMAPPED).clone() })
    }

    /// The stack of these sites, which are innermost first and are at least one.
    pub fn stack_of(&self, sites: &[SiteId]) -> Stack {
        Stack { leaf: sites[0], callers: self.intern_stack(&sites[1..]) }
    }

    #[inline]
    pub fn text(&self, id: TextId) -> &[u8] {
        self.texts.get(id.0)
    }

    #[inline]
    pub fn binary(&self, id: BinaryId) -> &Binary {
        self.binaries.get(id.0)
    }

    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        self.functions.get(id.0)
    }

    #[inline]
    pub fn site(&self, id: SiteId) -> &Site {
        self.sites.get(id.0)
    }

    /// Innermost first.
    #[inline]
    pub fn stack(&self, id: StackId) -> &[SiteId] {
        self.stacks.get(id.0)
    }

    /// A function's name, if it has one.
    #[inline]
    pub fn name(&self, id: FunctionId) -> Option<&[u8]> {
        self.function(id).name.map(|name| self.text(name))
    }

    /// What the functions at a site were written in.
    pub fn language(&self, id: SiteId) -> Language {
        let site = self.site(id);
        let name = self.name(site.outermost().function);
        site.binary.map_or(Language::Native, |binary| Language::of(name, &self.binary(binary).name))
    }

    /// How many texts there are.
    pub fn text_count(&self) -> usize {
        self.texts.count()
    }

    /// How many sites there are.
    pub fn site_count(&self) -> usize {
        self.sites.count()
    }
}
