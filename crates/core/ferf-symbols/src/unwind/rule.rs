//! How to get from a frame's registers to its caller's.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use super::registers::Registers;
use super::{Ending, Mapped, Memory};

/// Far more than any expression that a compiler or linker writes takes.
const MOST_OPERATIONS: u32 = 1000;

/// A run of one of [`RuleParts`]'s lists.
#[derive(Clone, Copy, Default)]
pub(crate) struct Run {
    start: u32,
    end: u32,
}

impl Run {
    fn of<T>(self, list: &[T]) -> &[T] {
        &list[self.start as usize..self.end as usize]
    }

    fn append<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Run {
        let start = list.len() as u32;
        list.extend(items);
        Run { start, end: list.len() as u32 }
    }
}

/// Where a value of the caller's comes from. The CFA is the caller's stack pointer.
#[derive(Clone, Copy)]
pub(crate) enum Recipe {
    Undefined,
    /// Saved at the CFA plus this.
    Saved(i32),
    /// The CFA plus this.
    Offset(i32),
    /// A register plus an offset.
    Register(u8, i32),
    /// Saved at the address that an expression yields.
    SavedAtExpression(Run),
    Expression(Run),
}

/// What rules have of varying size, kept together so that a rule itself is a few words.
#[derive(Default)]
pub(crate) struct RuleParts {
    recipes: Vec<(u8, Recipe)>,
    expressions: Vec<u8>,
}

impl RuleParts {
    pub fn add_recipes(&mut self, recipes: impl IntoIterator<Item = (u8, Recipe)>) -> Run {
        Run::append(&mut self.recipes, recipes)
    }

    pub fn add_expression(&mut self, bytecode: &[u8]) -> Run {
        Run::append(&mut self.expressions, bytecode.iter().copied())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// Undefined where the frame is known to lie on another stack than its caller's.
    pub cfa: Recipe,
    pub return_address: Recipe,
    /// The registers that this frame has changed.
    pub restored: Run,
    /// The kernel made the frame, and its caller was interrupted rather than calling.
    pub is_signal_frame: bool,
}

impl Rule {
    #[inline]
    pub(super) fn apply<'a>(
        &self,
        parts: &RuleParts,
        registers: &mut Registers,
        memory: &Memory<impl Fn(u64) -> Mapped<'a>>,
        is_innermost: bool,
    ) -> Result<(), Ending> {
        if matches!(self.return_address, Recipe::Undefined) {
            return Err(Ending::Root);
        }
        if matches!(self.cfa, Recipe::Undefined) {
            return Err(Ending::NoUnwindData);
        }
        let value = |recipe, cfa: Option<u64>, callee: &Registers| {
            let from_cfa = |offset: i32| {
                cfa.map(|cfa| cfa.wrapping_add_signed(offset.into())).ok_or(Ending::BadUnwindData)
            };
            let evaluate = |run: Run| evaluate(run.of(&parts.expressions), cfa, callee, memory);
            match recipe {
                Recipe::Saved(offset) => memory.word(from_cfa(offset)?),
                Recipe::Register(number, offset) => {
                    Ok(callee.get(number).ok_or(Ending::BadUnwindData)?.wrapping_add_signed(offset.into()))
                }
                Recipe::Offset(offset) => from_cfa(offset),
                Recipe::SavedAtExpression(run) => memory.word(evaluate(run)?),
                Recipe::Expression(run) => evaluate(run),
                Recipe::Undefined => Err(Ending::BadUnwindData),
            }
        };
        let cfa = value(self.cfa, None, registers)?;
        let return_address = value(self.return_address, Some(cfa), registers)?;
        let restored = self.restored.of(&parts.recipes);
        // Nearly all frames only save registers on the stack, and need no copy of the callee's.
        let callee = restored
            .iter()
            .any(|(_, recipe)| !matches!(recipe, Recipe::Saved(_)))
            .then(|| Box::new(*registers));
        registers.set(registers.architecture().stack_pointer(), Some(cfa));
        for &(number, recipe) in restored {
            // Compilers do not describe an epilogue's pops. A slot that is below the stack pointer
            // has been popped, so the register itself already holds the caller's value.
            let is_popped = is_innermost
                && matches!(recipe, Recipe::Saved(offset) if cfa.wrapping_add_signed(offset.into()) < memory.start);
            if !is_popped {
                let value = value(recipe, Some(cfa), callee.as_deref().unwrap_or(registers));
                registers.set(number, value.ok());
            }
        }
        registers.resume_at(return_address);
        // Stacks are full of zeros, so one proves no root: a wrong rule would find it just as well.
        if registers.pc() == 0 { Err(Ending::BadUnwindData) } else { Ok(()) }
    }
}

#[cold]
fn evaluate<'a>(
    bytecode: &[u8],
    cfa: Option<u64>,
    registers: &Registers,
    memory: &Memory<impl Fn(u64) -> Mapped<'a>>,
) -> Result<u64, Ending> {
    const BAD: Ending = Ending::BadUnwindData;
    let address_size = registers.architecture().word_size() as u8;
    let encoding = gimli::Encoding { address_size, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Expression(EndianSlice::new(bytecode, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| BAD)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, .. } => {
                let mask = u64::MAX >> (64 - 8 * u32::from(size.clamp(1, 8)));
                evaluation.resume_with_memory(Value::Generic(memory.word(address)? & mask))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = registers.for_expression(register.0);
                evaluation.resume_with_register(Value::Generic(value.ok_or(BAD)?))
            }
            EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(cfa.ok_or(BAD)?),
            _ => return Err(BAD),
        };
    }
    match evaluation.as_result() {
        [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
        [gimli::Piece { location: Location::Value { value }, .. }] => value.to_u64(u64::MAX).map_err(|_| BAD),
        _ => Err(BAD),
    }
}
