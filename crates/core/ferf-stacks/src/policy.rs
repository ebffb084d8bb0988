//! What a run wants to know of its stacks.

/// What tells two sites apart, from the coarsest to the finest. The coarser, the fewer sites there are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    /// Only the binary. No symbols are read.
    Binary,
    /// The functions. Without a symbol, a function is known by its unwind data; what has neither is one site a binary.
    #[default]
    Function,
    /// The functions, or where there is neither a symbol nor unwind data, the offset into the binary.
    FunctionOrOffset,
    /// The offset into the binary.
    Offset,
    /// The virtual address too, which differs from process to process.
    Address,
}

/// The choices that every consumer makes before the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    /// The most frames of one stack, counted from the leaf. Inlined functions do not count.
    pub max_frames: usize,
    /// Whether a site lists the functions that were inlined there.
    pub inlines: bool,
    /// Whether each of a site's functions has its source line.
    pub lines: bool,
    pub grain: Grain,
    /// Whether [`Resolver::stack`](crate::Resolver::stack) takes every address of a chain for a frame.
    ///
    /// The kernel follows whatever a function without a frame pointer keeps in that register, and records what it
    /// finds there. By default such addresses, which lie in no mapping, are left out and the stack is marked as cut.
    pub keeps_unmapped: bool,
    /// Whether [`Resolver::stack`](crate::Resolver::stack) leaves out the frames of
    /// [`Language::Interpreter`](crate::Language), in a stack that has a frame of the language that it runs.
    pub hides_interpreters: bool,
    /// The same, but only in processes whose hosted frames the recorder read. That costs other recordings nothing.
    pub folds_hosts: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            max_frames: usize::MAX,
            inlines: true,
            lines: false,
            grain: Grain::Function,
            keeps_unmapped: false,
            hides_interpreters: false,
            folds_hosts: false,
        }
    }
}
