//! V8, as Node 18 to 24 have it.
//!
//! Its frames are on the native stack, chained by frame pointers. Which function each is of is in the JavaScript heap,
//! which is read a few milliseconds later, by way of the constants that V8 exports for post-mortem debuggers.

mod code;
mod exits;
mod frames;
mod functions;
mod heap;
mod layout;
mod positions;

use std::sync::{Arc, Mutex};

use ferf_data::hosted::{self, Status};
use ferf_symbols::{Ending, Mapped, Walk};

use self::code::Codes;
use self::frames::{Leaves, Stepper};
use self::functions::Functions;
use self::heap::{Heap, Types};
use self::layout::Layout;
use crate::{Catalog, Context, Memory, Module, Runtime, Setting, lock};

/// Nearly all code passes through Maglev. It counts when it has run for this many samples, and a quarter of compiled code's.
const LEAST_COARSE: u64 = 200;

struct V8 {
    pid: i32,
    /// The id of the binary that has V8's built-in code.
    binary: u64,
    layout: Layout,
    catalog: Arc<Catalog>,
    known: Mutex<Known>,
}

/// What has been read. All the isolates of a process share it, since their objects have different addresses.
#[derive(Default)]
struct Known {
    types: Types,
    codes: Codes,
    functions: Functions,
    leaves: Leaves,
}

pub fn detect(module: &Module, setting: &Setting) -> Option<Arc<dyn Runtime>> {
    module.binary.export("_ZN2v82V810GetVersionEv")?;
    let v8 = Layout::of(module.binary).map(|layout| V8 {
        pid: module.pid,
        binary: module.binary.id(),
        layout,
        catalog: setting.catalog.clone(),
        known: Mutex::default(),
    });
    Some(module.readable(hosted::Runtime::V8, v8))
}

impl Runtime for V8 {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        let Leaves { all, coarse } = lock(&self.known).leaves;
        let is_coarse = coarse >= LEAST_COARSE && 4 * coarse >= all;
        Some((hosted::Runtime::V8, if is_coarse { Status::CoarseLines } else { Status::Read }))
    }

    fn leave(&self, walk: &mut Walk, context: Context) -> Option<Result<(), Ending>> {
        let is_built_in = match (walk.mapped_at)(walk.frames.last()?.address()) {
            Mapped::File(binary, _) if binary.id() == self.binary => true,
            Mapped::File(..) if !context.has_jitdump => return None,
            _ => false,
        };
        let memory = Memory::of(self.pid);
        let Known { types, codes, functions, leaves } = &mut *lock(&self.known);
        let heap = Heap {
            layout: &self.layout,
            memory: &memory,
            types,
            catalog: &self.catalog,
            round: context.round,
        };
        Stepper { heap: &heap, codes, functions, leaves, context }.leave(walk, is_built_in)
    }
}
