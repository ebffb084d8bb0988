//! CPython 3.8 to 3.15.
//!
//! Its frames are not on the native stack, and change with every call. So they are captured while the sampled thread
//! stands still, and put among the interpreter's C frames once those are known.

mod code;
mod layout;
mod lines;
mod reader;
mod threads;

use std::sync::Arc;

use ferf_data::hosted::{self, Status, Tag};
use ferf_symbols::{Ending, Mapped, StackFrame};

use self::layout::Layout;
pub use self::reader::Reader;
use crate::{Capture, Captured, Catalog, Context, Frame, Module, Runtime, Scratch, Setting, Stack, Thread};

/// The C function that runs Python code. Parts that the compiler split off have longer names.
const EVALUATOR: &[u8] = b"_PyEval_EvalFrameDefault";

struct Python {
    /// The address of `_PyRuntime`.
    runtime: u64,
    layout: Layout,
    /// The id of the binary that has the interpreter.
    binary: u64,
    catalog: Arc<Catalog>,
}

/// A thread's Python frames.
#[derive(Default)]
pub struct Frames {
    /// Innermost first.
    frames: Vec<Frame>,
    /// The calls of the evaluator that run them, in the same order.
    calls: Vec<Evaluation>,
    /// Whether there were more than are taken.
    is_cut: bool,
    /// Whether they are of a later moment than the sample's native frames.
    is_late: bool,
}

/// One call of the evaluator.
struct Evaluation {
    /// Where its Python frames end in [`Frames::frames`].
    end: usize,
    /// An address in its C frame. Before 3.11 there is none, and each call runs one Python frame.
    anchor: Option<u64>,
}

pub fn detect(module: &Module, setting: &Setting) -> Option<Arc<dyn Runtime>> {
    module.binary.export("Py_Initialize")?;
    let python = module.address_of("_PyRuntime").zip(Layout::of(module.binary)).map(|(runtime, layout)| {
        Python { runtime, layout, binary: module.binary.id(), catalog: setting.catalog.clone() }
    });
    Some(module.readable(hosted::Runtime::Python, python))
}

impl Runtime for Python {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        Some((hosted::Runtime::Python, Status::Read))
    }

    fn wants_captures(&self) -> bool {
        true
    }

    fn capture(&self, thread: &Thread, scratch: &mut Scratch) -> Option<Capture> {
        scratch.python.read(self, thread).map(|frames| Capture(Captured::Python(frames)))
    }

    fn complete(&self, stack: &mut Stack, _: Context) {
        let captured = match stack.capture {
            Some(Capture(Captured::Python(captured))) => Some(captured),
            _ => None,
        };
        match captured.filter(|captured| !captured.frames.is_empty()) {
            Some(captured) if captured.is_late => self.replace_inner_frames(stack, captured),
            Some(captured) => self.interleave(stack, captured),
            None => {
                // One call may have no Python frame yet, or none any more.
                let needed = if captured.is_some_and(|captured| !captured.is_late) { 2 } else { 1 };
                if let evaluators @ [innermost, ..] = &self.evaluators(stack)[..]
                    && evaluators.len() >= needed
                {
                    let mark = self.catalog.not_read(Tag::Python).beside(&stack.frames[*innermost]);
                    stack.frames.insert(innermost + 1, mark);
                }
            }
        }
        if captured.is_some_and(|captured| captured.is_cut) {
            stack.ending = Ending::FrameLimit;
        }
    }
}

impl Python {
    /// The indexes of the evaluator's frames.
    fn evaluators(&self, stack: &Stack) -> Vec<usize> {
        let is_evaluator = |frame: &StackFrame| match (stack.mapped_at)(frame.address()) {
            Mapped::File(binary, offset) if binary.id() == self.binary => {
                binary.symbol_at(offset).is_some_and(|symbol| symbol.name.starts_with(EVALUATOR))
            }
            _ => false,
        };
        (0..stack.frames.len()).filter(|&index| is_evaluator(&stack.frames[index])).collect()
    }

    /// For each call of the evaluator, the index of its C frame. Those that the native stack lacks get its last.
    fn places(&self, stack: &Stack, calls: &[Evaluation]) -> Vec<usize> {
        let last = stack.frames.len() - 1;
        if calls.iter().all(|call| call.anchor.is_some()) {
            let holder = |anchor: u64| {
                stack
                    .frames
                    .windows(2)
                    .position(|pair| (pair[0].stack_pointer..pair[1].stack_pointer).contains(&anchor))
            };
            return calls.iter().map(|call| call.anchor.and_then(holder).unwrap_or(last)).collect();
        }
        // The innermost call may be between two frames, so a whole stack is matched from its root.
        let evaluators = self.evaluators(stack);
        let place = |index: usize| match stack.ending {
            Ending::Root => {
                evaluators.get((index + evaluators.len()).saturating_sub(calls.len())).or(Some(&0)).copied()
            }
            _ => evaluators.get(index).copied(),
        };
        (0..calls.len()).map(|index| place(index).unwrap_or(last)).collect()
    }

    /// Makes the Python frames of each call of the evaluator its callers.
    fn interleave(&self, stack: &mut Stack, captured: &Frames) {
        if stack.frames.is_empty() {
            return;
        }
        let mut calls = self.places(stack, &captured.calls).into_iter().zip(&captured.calls).peekable();
        let mut merged = Vec::with_capacity(stack.frames.len() + captured.frames.len());
        let mut taken = 0;
        let mut follows_evaluator = false;
        for (index, native) in stack.frames.iter().enumerate() {
            // Under `-X perf` a trampoline calls the evaluator, and the user's map would name its function again.
            let is_trampoline = follows_evaluator && is_generated((stack.mapped_at)(native.address()));
            if !is_trampoline {
                merged.push(*native);
            }
            follows_evaluator = false;
            while let Some((_, call)) = calls.next_if(|&(place, _)| place <= index) {
                merged.extend(captured.frames[taken..call.end].iter().map(|frame| frame.beside(native)));
                taken = call.end;
                follows_evaluator = true;
            }
        }
        *stack.frames = merged;
    }

    /// Native frames of one moment under Python frames of another would be a stack that never was.
    fn replace_inner_frames(&self, stack: &mut Stack, captured: &Frames) {
        let Some(&outermost) = self.evaluators(stack).last() else { return };
        let native = stack.frames[outermost];
        let hosted = [self.catalog.label(Tag::Runtime, hosted::READ_LATE.as_bytes())]
            .into_iter()
            .chain(captured.frames.iter().copied());
        stack.frames.splice(..=outermost, hosted.map(|frame| frame.beside(&native)));
    }
}

fn is_generated(mapped: Mapped) -> bool {
    match mapped {
        Mapped::Anonymous => true,
        Mapped::File(binary, _) => binary.symbol_source().is_none(),
        Mapped::Nothing => false,
    }
}
