//! C's integer types, as far as they change the value of an expression in a `print fmt`.

use crate::Machine;
use crate::expr::{Expr, Operator};
use crate::field::size_of_type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntegerType {
    pub bits: u32,
    pub is_signed: bool,
}

const INT: IntegerType = IntegerType { bits: 32, is_signed: true };
const LONG_LONG: IntegerType = IntegerType { bits: 64, is_signed: true };
/// For pointers, and for whatever has no known type.
const UNSIGNED_64: IntegerType = IntegerType { bits: 64, is_signed: false };

impl IntegerType {
    /// The type that a cast names. Plain `char` is unsigned in the kernel.
    pub fn named(name: &str, machine: Machine) -> IntegerType {
        let (name, is_said_signed) = name.strip_prefix("signed ").map_or((name, false), |rest| (rest, true));
        let name = match name {
            "ssize_t" | "long int" => "long",
            "loff_t" | "ktime_t" => "s64",
            "pid_t" => "int",
            name => name,
        };
        let signed_names = ["short", "int", "long", "long long", "s8", "s16", "s32", "s64"];
        let is_signed = is_said_signed || signed_names.contains(&name.trim_start_matches("__"));
        size_of_type(name, machine).map_or(UNSIGNED_64, |size| IntegerType { bits: 8 * size, is_signed })
    }

    /// The type in which C combines two operands: C11 6.3.1.8, "Usual arithmetic conversions".
    fn common(self, other: IntegerType) -> IntegerType {
        let (left, right) = (self.promoted(), other.promoted());
        let bits = left.bits.max(right.bits);
        IntegerType { bits, is_signed: [left, right].iter().all(|side| side.is_signed || side.bits < bits) }
    }

    fn promoted(self) -> IntegerType {
        if self.bits < INT.bits { INT } else { self }
    }

    /// The low bits of `value`, extended to 64 as this type's sign says.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits;
        if self.is_signed { ((value << unused) as i64 >> unused) as u64 } else { value << unused >> unused }
    }
}

impl Expr {
    pub fn integer_type(&self) -> IntegerType {
        let of_size = |size: u32, is_signed| match size {
            1 | 2 | 4 | 8 => IntegerType { bits: 8 * size, is_signed },
            _ => UNSIGNED_64,
        };
        match self {
            Expr::Field(slot) => of_size(slot.size, slot.is_signed),
            Expr::Element { slot, size, .. } => of_size(*size, slot.is_signed && *size == slot.element_size),
            Expr::Cast { to, .. } | Expr::Typed(to, ..) => *to,
            Expr::Literal { text, value } => literal_type(text, *value),
            Expr::Constant(value) if i32::try_from(*value as i64).is_ok() => INT,
            Expr::Constant(_) => LONG_LONG,
            Expr::Binary(operator, sides) => result_type(*operator, &sides[0], &sides[1]),
            Expr::Choice(parts) => parts[1].integer_type().common(parts[2].integer_type()),
            Expr::SignAware(operator, ..) if operator.is_comparison() => INT,
            Expr::SignAware(_, within, _) => *within,
            _ => UNSIGNED_64,
        }
    }

    /// The same value in all 64 bits, if it is signed. Fields and casts otherwise leave the upper bits zero.
    pub fn sign_extended(self) -> Expr {
        match self.integer_type() {
            own if own.is_signed
                && own.bits < 64
                && !matches!(self, Expr::Literal { .. } | Expr::Constant(_)) =>
            {
                Expr::Typed(own, Box::new(self))
            }
            _ => self,
        }
    }
}

/// C11 6.4.4.1, with `long` taken for 64 bits.
fn literal_type(text: &[u8], value: u64) -> IntegerType {
    let has_suffix = |letter: u8| text.iter().any(|byte| byte.to_ascii_lowercase() == letter);
    let may_be_unsigned = has_suffix(b'u') || text.starts_with(b"0");
    let largest_short = if may_be_unsigned { u32::MAX.into() } else { i32::MAX as u64 };
    let bits = if has_suffix(b'l') || value > largest_short { 64 } else { 32 };
    IntegerType { bits, is_signed: !has_suffix(b'u') && value >> (bits - 1) == 0 }
}

fn result_type(operator: Operator, left: &Expr, right: &Expr) -> IntegerType {
    match operator {
        Operator::And | Operator::Or => INT,
        Operator::ShiftLeft | Operator::ShiftRight => left.integer_type().promoted(),
        _ if operator.is_comparison() => INT,
        _ => left.integer_type().common(right.integer_type()),
    }
}

/// `left OPERATOR right`, with the signs and widths that C gives its operands.
pub(crate) fn combine(operator: Operator, left: Expr, right: Expr) -> Expr {
    let within = match operator {
        Operator::ShiftRight => left.integer_type().promoted(),
        _ => left.integer_type().common(right.integer_type()),
    };
    let result = result_type(operator, &left, &right);
    let depends_on_sign = operator.is_comparison()
        || matches!(operator, Operator::Divide | Operator::Remainder | Operator::ShiftRight);
    // Masks are left alone: the tables that they are looked up in hold unsigned values.
    let is_arithmetic = matches!(operator, Operator::Add | Operator::Subtract | Operator::Multiply);
    let sides =
        [left, right].map(|side| if depends_on_sign || is_arithmetic { side.sign_extended() } else { side });
    if let [Some(left), Some(right)] = sides.each_ref().map(Expr::constant) {
        let value = if depends_on_sign {
            operator.apply_within(within, left, right)
        } else {
            operator.apply(left, right)
        };
        let folded = Expr::Constant(value);
        // A constant counts as signed, which `1UL << 63` or `-1U` must not.
        let keeps_type = result.is_signed || operator.is_comparison();
        return if keeps_type { folded } else { Expr::Typed(result, Box::new(folded)) };
    }
    if depends_on_sign {
        Expr::SignAware(operator, within, Box::new(sides))
    } else {
        Expr::Binary(operator, Box::new(sides))
    }
}
