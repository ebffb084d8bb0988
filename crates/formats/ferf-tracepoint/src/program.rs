//! A compiled `print fmt`: each conversion paired with its argument.

use crate::expr::{Expr, Name};
use crate::field::Slot;
use crate::printf::{self, Conversion, Piece, Style};
use crate::tracing_data::KernelStrings;
use crate::{Field, KernelNames, Machine, parser, text};

/// What a program reads.
pub(crate) struct Context<'a> {
    pub raw: &'a [u8],
    pub kernel: &'a dyn KernelNames,
    pub strings: &'a KernelStrings,
}

#[derive(Debug)]
pub(crate) struct Program {
    steps: Vec<Step>,
    /// The text after the last conversion.
    tail: Vec<u8>,
}

#[derive(Debug)]
struct Step {
    before: Vec<u8>,
    conversion: Conversion,
    style: Style,
    star: Option<Expr>,
    argument: Expr,
}

impl Program {
    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.steps.iter().map(|step| &step.argument)
    }

    pub fn compile(print: &[u8], fields: &[Field], machine: Machine) -> Option<Program> {
        let (format, arguments) = parser::parse(print, fields, machine)?;
        let mut arguments = arguments.into_iter();
        let mut program = Program { steps: Vec::new(), tail: Vec::new() };
        for piece in printf::pieces(&format)? {
            match piece {
                Piece::Text(text) => program.tail = text,
                Piece::Conversion(conversion, style) => {
                    let star = if style.star.is_some() { Some(arguments.next()?) } else { None };
                    let before = std::mem::take(&mut program.tail);
                    let mut argument = arguments.next()?;
                    // C promotes an argument that is narrower than `int`.
                    if matches!(conversion, Conversion::Integer { .. }) && argument.integer_type().bits < 32 {
                        argument = argument.sign_extended();
                    }
                    program.steps.push(Step { before, conversion, style, star, argument });
                }
            }
        }
        Some(program)
    }

    pub fn run(&self, context: &Context, out: &mut Vec<u8>) {
        let raw = context.raw;
        for Step { before, conversion, style, star, argument } in &self.steps {
            out.extend_from_slice(before);
            let style = &star.as_ref().map_or(*style, |star| style.with_star(star.number(raw) as i32));
            match *conversion {
                Conversion::Integer { bits, signed, base } => {
                    style.integer(argument.number(raw), bits, signed, base, out);
                }
                Conversion::String => string(argument, style, context, out),
                Conversion::Character => match argument.number(raw) as u8 {
                    // perf holds the line as a C string.
                    0 => return,
                    character => style.padded(&[character], out),
                },
                Conversion::Pointer(pointer) => {
                    let length = if star.is_some() || style.width > 0 { style.width.into() } else { 1 };
                    pointer.render(argument, length, context, out);
                }
            }
        }
        out.extend_from_slice(&self.tail);
    }
}

/// `%s`. As in perf, the style pads names but not the numbers that stand in for them.
fn string(argument: &Expr, style: &Style, context: &Context, out: &mut Vec<u8>) {
    let raw = context.raw;
    match argument {
        Expr::Literal { text, .. } => style.string(text, out),
        Expr::Field(slot) if slot.is_string_address() => {
            let address = argument.number(raw);
            match context.strings.get(&address) {
                Some(string) => out.extend_from_slice(string),
                None => text::hex(address, out),
            }
        }
        Expr::Field(slot) => style.string(text::until_nul(slot.in_place(raw).unwrap_or_default()), out),
        Expr::DynamicString(slot) => {
            if let Some(bytes @ [_, ..]) = slot.pointed_to(raw) {
                style.string(text::until_nul(bytes), out);
            }
        }
        Expr::Choice(parts) => string(Expr::chosen(parts, raw), style, context, out),
        Expr::Flags { value, delimiter, names } => flags(value.number(raw), delimiter, names, style, out),
        Expr::Symbolic { value, names } => {
            let value = value.number(raw);
            match names.iter().find(|name| name.value == value) {
                Some(name) => style.string(&name.text, out),
                None => text::prefixed_hex(value, out),
            }
        }
        Expr::Hex { operands, spaced } => {
            let bytes = operands[0].memory(raw).iter().take(operands[1].number(raw) as u32 as usize);
            text::hex_bytes(bytes, if *spaced { b" " } else { b"" }, out);
        }
        Expr::Integers(operands) => integers(operands, raw, out),
        Expr::Bitmask(slot) | Expr::CpuList(slot) => {
            let start = out.len();
            let mask = Mask { bytes: slot.pointed_to(raw).unwrap_or_default(), slot: *slot };
            if matches!(argument, Expr::Bitmask(_)) {
                mask.as_hex(out)
            } else {
                mask.as_list(out)
            }
            style.restyle(start, out);
        }
        _ => {}
    }
}

fn flags(mut value: u64, delimiter: &[u8], names: &[Name], style: &Style, out: &mut Vec<u8>) {
    if value == 0 {
        // perf lets an entry without a usable value name the empty set.
        if let Some(name) = names.iter().find(|name| (name.value as i64) < 0) {
            style.string(&name.text, out);
        }
        return;
    }
    let mut separator: &[u8] = b"";
    for name in names {
        if name.value as i64 > 0 && value & name.value == name.value {
            out.extend_from_slice(std::mem::replace(&mut separator, delimiter));
            style.string(&name.text, out);
            value &= !name.value;
            if value == 0 {
                return;
            }
        }
    }
    out.extend_from_slice(separator);
    text::prefixed_hex(value, out);
}

fn integers([array, count, size]: &[Expr; 3], raw: &[u8], out: &mut Vec<u8>) {
    let machine = array.slot().map_or(Machine::HOST, |slot| slot.machine);
    let size = match size.number(raw) {
        size @ (2 | 4 | 8) => size as usize,
        _ => 1,
    };
    out.push(b'{');
    let elements = array.memory(raw).chunks_exact(size).take(count.number(raw) as u32 as usize);
    for (index, element) in elements.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        text::prefixed_hex(machine.integer(element).unwrap_or(0), out);
    }
    out.push(b'}');
}

/// A kernel bitmap: an array of `long`, the lowest bits first.
struct Mask<'a> {
    bytes: &'a [u8],
    slot: Slot,
}

impl Mask<'_> {
    /// The byte that holds bits `8 * index` and up.
    fn byte(&self, index: usize) -> u8 {
        let Machine { big_endian, long_size } = self.slot.machine;
        let index = if big_endian { index ^ long_size.saturating_sub(1) } else { index };
        self.bytes.get(index).copied().unwrap_or(0)
    }

    /// `00000000,0000000f`
    fn as_hex(&self, out: &mut Vec<u8>) {
        for index in (0..self.bytes.len()).rev() {
            text::hex_bytes(&[self.byte(index)], b"", out);
            if index > 0 && index % 4 == 0 {
                out.push(b',');
            }
        }
    }

    /// `0-3,8`
    fn as_list(&self, out: &mut Vec<u8>) {
        let is_set = |bit: usize| self.byte(bit / 8) >> (bit % 8) & 1 != 0;
        let start = out.len();
        for bit in (0..8 * self.bytes.len()).filter(|&bit| is_set(bit)) {
            let continues = bit > 0 && is_set(bit - 1);
            if continues && is_set(bit + 1) {
                continue;
            }
            if out.len() > start {
                out.push(if continues { b'-' } else { b',' });
            }
            text::decimal(bit as u64, out);
        }
    }
}
