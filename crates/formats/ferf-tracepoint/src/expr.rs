//! The arguments of a `print fmt`, and their values.
//!
//! Every number is held in 64 bits. Where its sign matters, `types.rs` adds the steps that extend it.

use crate::field::{FieldKind, Slot};
use crate::types::IntegerType;

#[derive(Debug)]
pub(crate) enum Expr {
    /// A number, a string or a name that the kernel left unresolved.
    Literal {
        text: Box<[u8]>,
        value: u64,
    },
    /// The result of an operation on constants.
    Constant(u64),
    /// `REC->name`
    Field(Slot),
    /// `__get_dynamic_array(name)`
    DynamicArray(Slot),
    /// `__get_dynamic_array_len(name)`
    DynamicLength(Slot),
    /// `__get_str(name)`
    DynamicString(Slot),
    /// `__get_bitmask(name)`
    Bitmask(Slot),
    /// `__get_cpumask(name)`
    CpuList(Slot),
    /// A name that is no field of the tracepoint: 0, or no text.
    Absent,
    /// Keeps the bits of `mask`. `pointee` is the size of what a pointer type points to.
    Cast {
        mask: u64,
        to: IntegerType,
        pointee: Option<u32>,
        operand: Box<Expr>,
    },
    Element {
        array: Box<Expr>,
        slot: Slot,
        size: u32,
        index: Box<Expr>,
    },
    Binary(Operator, Box<[Expr; 2]>),
    /// A comparison, division or right shift, and the type in which it is done.
    SignAware(Operator, IntegerType, Box<[Expr; 2]>),
    /// The operand's value as one of this type, extended to 64 bits.
    Typed(IntegerType, Box<Expr>),
    /// `a ? b : c`
    Choice(Box<[Expr; 3]>),
    /// `__print_flags(value, delimiter, names…)`
    Flags {
        value: Box<Expr>,
        delimiter: Box<[u8]>,
        names: Vec<Name>,
    },
    /// `__print_symbolic(value, names…)`
    Symbolic {
        value: Box<Expr>,
        names: Vec<Name>,
    },
    /// `__print_hex(bytes, length)` and, unspaced, `__print_hex_str`
    Hex {
        operands: Box<[Expr; 2]>,
        spaced: bool,
    },
    /// `__print_array(bytes, count, element size)`
    Integers(Box<[Expr; 3]>),
}

/// One `{ value, "text" }` of a table.
#[derive(Debug)]
pub(crate) struct Name {
    pub value: u64,
    pub text: Box<[u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Operator {
    /// The operator that `text` spells, and how tightly it binds.
    pub fn from_text(text: &str) -> Option<(Operator, u8)> {
        Some(match text {
            "*" => (Self::Multiply, 10),
            "/" => (Self::Divide, 10),
            "%" => (Self::Remainder, 10),
            "+" => (Self::Add, 9),
            "-" => (Self::Subtract, 9),
            "<<" => (Self::ShiftLeft, 8),
            ">>" => (Self::ShiftRight, 8),
            "<" => (Self::Less, 7),
            "<=" => (Self::LessOrEqual, 7),
            ">" => (Self::Greater, 7),
            ">=" => (Self::GreaterOrEqual, 7),
            "==" => (Self::Equal, 6),
            "!=" => (Self::NotEqual, 6),
            "&" => (Self::BitAnd, 5),
            "^" => (Self::BitXor, 4),
            "|" => (Self::BitOr, 3),
            "&&" => (Self::And, 2),
            "||" => (Self::Or, 1),
            _ => return None,
        })
    }

    pub fn is_comparison(self) -> bool {
        use Operator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        matches!(self, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual)
    }

    /// As [`Operator::apply`], for operands that are converted to the type `within`.
    pub fn apply_within(self, within: IntegerType, left: u64, right: u64) -> u64 {
        let (left, right) = (within.extend(left), within.extend(right));
        let (signed_left, signed_right) = (left as i64, right as i64);
        match self {
            _ if !within.is_signed => self.apply(left, right),
            Self::Divide => signed_left.checked_div(signed_right).unwrap_or(0) as u64,
            Self::Remainder => signed_left.checked_rem(signed_right).unwrap_or(0) as u64,
            Self::ShiftRight => signed_left.wrapping_shr(right as u32) as u64,
            // Flipping the top bit turns signed order into unsigned order.
            _ => self.apply(left ^ 1 << 63, right ^ 1 << 63),
        }
    }

    #[inline]
    pub fn apply(self, left: u64, right: u64) -> u64 {
        match self {
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.checked_div(right).unwrap_or(0),
            Self::Remainder => left.checked_rem(right).unwrap_or(0),
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRight => left.wrapping_shr(right as u32),
            Self::Less => (left < right).into(),
            Self::LessOrEqual => (left <= right).into(),
            Self::Greater => (left > right).into(),
            Self::GreaterOrEqual => (left >= right).into(),
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::BitAnd => left & right,
            Self::BitXor => left ^ right,
            Self::BitOr => left | right,
            Self::And => (left != 0 && right != 0).into(),
            Self::Or => (left != 0 || right != 0).into(),
        }
    }
}

impl Expr {
    /// Its value, if no payload can change it.
    pub fn constant(&self) -> Option<u64> {
        match self {
            Expr::Literal { value, .. } | Expr::Constant(value) => Some(*value),
            Expr::Cast { mask, operand, .. } => Some(operand.constant()? & mask),
            Expr::Typed(to, operand) => Some(to.extend(operand.constant()?)),
            _ => None,
        }
    }

    pub fn without_casts(&self) -> &Expr {
        match self {
            Expr::Cast { operand, .. } | Expr::Typed(_, operand) => operand.without_casts(),
            other => other,
        }
    }

    #[inline]
    pub fn number(&self, raw: &[u8]) -> u64 {
        match self {
            Expr::Field(slot) => slot.unsigned(raw).unwrap_or(0),
            Expr::Literal { value, .. } | Expr::Constant(value) => *value,
            _ => self.compound_number(raw),
        }
    }

    /// Kept apart so that the leaves above, which most arguments are, cost no call.
    fn compound_number(&self, raw: &[u8]) -> u64 {
        match self {
            Expr::Cast { mask, operand, .. } => operand.number(raw) & mask,
            Expr::Binary(operator, sides) => operator.apply(sides[0].number(raw), sides[1].number(raw)),
            Expr::SignAware(operator, within, sides) => {
                operator.apply_within(*within, sides[0].number(raw), sides[1].number(raw))
            }
            Expr::Typed(to, operand) => to.extend(operand.number(raw)),
            Expr::Choice(parts) => Expr::chosen(parts, raw).number(raw),
            Expr::DynamicLength(slot) => slot.target(raw).map_or(0, |(_, length)| length as u64),
            // It stands for an address, which only ever matters by not being null.
            Expr::DynamicArray(slot) => slot.target(raw).map_or(0, |(start, _)| start as u64),
            Expr::Element { array, slot, size, index } => {
                let size = *size as usize;
                let start = (index.number(raw) as usize).saturating_mul(size);
                let bytes = array.memory(raw).get(start..).and_then(|rest| rest.get(..size));
                bytes.and_then(|bytes| slot.machine.integer(bytes)).unwrap_or(0)
            }
            _ => 0,
        }
    }

    #[inline]
    pub fn chosen<'a>(parts: &'a [Expr; 3], raw: &[u8]) -> &'a Expr {
        if parts[0].number(raw) != 0 { &parts[1] } else { &parts[2] }
    }

    /// The field whose bytes it names.
    pub fn slot(&self) -> Option<Slot> {
        match self.without_casts() {
            Expr::Field(slot) | Expr::DynamicArray(slot) | Expr::DynamicString(slot) => Some(*slot),
            _ => None,
        }
    }

    /// The bytes of the array that it names.
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        match self.without_casts() {
            Expr::Field(slot) => slot.in_place(raw),
            Expr::DynamicArray(slot) | Expr::DynamicString(slot) => slot.pointed_to(raw),
            Expr::Choice(parts) => Some(Expr::chosen(parts, raw).bytes(raw)),
            _ => None,
        }
        .unwrap_or_default()
    }

    /// All of the payload from where it points, for readers that bring their own length.
    pub fn memory<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        match self.without_casts() {
            Expr::Field(slot) => raw.get(slot.offset as usize..),
            Expr::DynamicArray(slot) | Expr::DynamicString(slot) => {
                slot.target(raw).map(|(start, _)| &raw[start..])
            }
            Expr::Choice(parts) => Some(Expr::chosen(parts, raw).memory(raw)),
            _ => None,
        }
        .unwrap_or_default()
    }
}

impl Slot {
    /// Whether `%s` takes the field for the address of a string inside the kernel.
    pub fn is_string_address(self) -> bool {
        self.kind != FieldKind::Array && self.size as usize == self.machine.long_size
    }
}
