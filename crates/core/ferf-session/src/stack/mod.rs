//! From a sample to its stack: the [`Engine`], and what goes in and out of it.

mod stitch;

pub use ferf_machine::Function;
pub use ferf_stacks::{
    AddressKind, Binary, BinaryId, CacheCounts, ChainKey, Code, CodeReader, Cut, Engine, FileOffset, Frame,
    Function as FunctionInfo, FunctionId, FunctionKind, Grain, Interner, Interpreter, Language, Line,
    Located, Policy, Position, Resolver, Sampled, ScriptName, Share, Site, SiteFunction, SiteId, Stack,
    StackId, Tables, Tally, TextId, VirtAddr, read_chain,
};
pub use stitch::Stitcher;
