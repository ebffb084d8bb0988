//! HotSpot, JDK 17 to 25.
//!
//! Its frames are on the native stack, which the sample has a copy of. What they mean is in the code cache, which is read
//! a few milliseconds later, by way of the tables that the JVM exports for its debugger.

mod blobs;
mod flags;
mod frames;
mod layout;
mod methods;
mod stream;
mod structs;

use std::sync::{Arc, Mutex};

use ferf_data::hosted::{self, Status};
use ferf_symbols::{Ending, Mapped, Walk};

use self::blobs::Blobs;
use self::frames::Stepper;
use self::layout::Layout;
use self::methods::Methods;
use self::structs::{Exports, Structs};
use crate::{Catalog, Context, Memory, Module, Runtime, Setting, lock};

struct Jvm {
    pid: i32,
    exports: Exports,
    /// Whether it started during the recording.
    is_new: bool,
    catalog: Arc<Catalog>,
    state: Mutex<State>,
}

enum State {
    /// It has not been seen to run generated code, and may not have set up its code cache.
    Starting,
    Unknown,
    Running(Box<Running>),
}

struct Running {
    layout: Layout,
    has_fine_lines: bool,
    blobs: Blobs,
    methods: Methods,
}

pub fn detect(module: &Module, setting: &Setting) -> Option<Arc<dyn Runtime>> {
    module.binary.export("JNI_CreateJavaVM")?;
    let jvm = Exports::of(module).map(|exports| Jvm {
        pid: module.pid,
        exports,
        is_new: module.is_new,
        catalog: setting.catalog.clone(),
        state: Mutex::new(State::Starting),
    });
    Some(module.readable(hosted::Runtime::Jvm, jvm))
}

impl Runtime for Jvm {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        let status = match &*lock(&self.state) {
            State::Unknown => Status::UnknownVersion,
            State::Running(running) if !running.has_fine_lines => Status::CoarseLines,
            _ => Status::Read,
        };
        Some((hosted::Runtime::Jvm, status))
    }

    fn leave(&self, walk: &mut Walk, context: Context) -> Option<Result<(), Ending>> {
        if matches!((walk.mapped_at)(walk.frames.last()?.address()), Mapped::File(..)) && !context.has_jitdump
        {
            return None;
        }
        let memory = Memory::of(self.pid);
        let mut state = lock(&self.state);
        if matches!(*state, State::Starting) {
            *state = self.start(&memory)?;
        }
        let State::Running(running) = &mut *state else { return None };
        let Running { layout, blobs, methods, .. } = &mut **running;
        Stepper { layout, blobs, methods, memory: &memory, catalog: &self.catalog, context }.leave(walk)
    }
}

impl Jvm {
    /// `None` if it is too early or too late to tell.
    fn start(&self, memory: &Memory) -> Option<State> {
        let structs = Structs::read(&self.exports, memory)?;
        if !layout::has_interpreter(&structs, memory)? {
            return None;
        }
        let Some(layout) = Layout::of(&structs, memory) else {
            return (!memory.has_ended()).then_some(State::Unknown);
        };
        let has_fine_lines = flags::ask_for_fine_lines(&structs, memory, self.pid, self.is_new) == Some(true);
        Some(State::Running(Box::new(Running {
            layout,
            has_fine_lines,
            blobs: Blobs::default(),
            methods: Methods::default(),
        })))
    }
}
