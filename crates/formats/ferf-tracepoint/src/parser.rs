//! From the tokens of a `print fmt` to its format string and arguments.
//!
//! Operators bind as in C. What is accepted follows perf, so that the two fall back to listing the
//! fields for the same tracepoints: calls into the kernel, members of structures and statements
//! are refused.

use crate::expr::{Expr, Name, Operator};
use crate::field::{Slot, size_of_type};
use crate::lexer::{self, Token};
use crate::types::{IntegerType, combine};
use crate::{Field, Machine};

/// Bounds the height of an expression, and so the stack that parsing and running it take.
const MAX_DEPTH: usize = 150;

/// The value of a table entry that no field is expected to match.
const UNKNOWN: u64 = u64::MAX;

/// Enumerators that kernels before 4.1 left in their tables by name; the position is the value.
const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

pub(crate) fn parse(text: &[u8], fields: &[Field], machine: Machine) -> Option<(Vec<u8>, Vec<Expr>)> {
    let tokens = lexer::tokens(text)?;
    let mut parser = Parser { tokens: &tokens, fields, machine, depth: 0, in_table: false };
    let Token::String(format) = parser.next()? else { return None };
    let mut arguments = Vec::new();
    while !parser.tokens.is_empty() {
        parser.expect(",")?;
        arguments.push(parser.expression()?);
    }
    Some((format.clone(), arguments))
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    fields: &'a [Field],
    machine: Machine,
    depth: usize,
    in_table: bool,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a Token<'a>> {
        self.tokens.split_off_first()
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = self.tokens.first() == Some(&Token::Punctuation(text));
        found && self.next().is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.accept(text).then_some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.tokens.first()? else { return None };
        self.next();
        Some(word)
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())
    }

    fn expression(&mut self) -> Option<Expr> {
        let depth = self.depth;
        let mut expr = self.binary(0)?;
        if self.accept("?") {
            self.descend().filter(|()| !self.in_table)?;
            let yes = self.expression_before(":")?;
            expr = Expr::Choice(Box::new([expr, yes, self.expression()?]));
        }
        self.depth = depth;
        Some(expr)
    }

    fn expression_before(&mut self, end: &str) -> Option<Expr> {
        let expr = self.expression()?;
        self.expect(end)?;
        Some(expr)
    }

    /// A run of operators that all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Option<Expr> {
        let depth = self.depth;
        let mut left = self.unary()?;
        while let Some(Token::Punctuation(text)) = self.tokens.first()
            && let Some((operator, strength)) = Operator::from_text(text)
            && strength > floor
        {
            if self.in_table && matches!(*text, "*" | "/" | "%" | "^") {
                return None;
            }
            self.next();
            left = combine(operator, left, self.binary(strength)?);
            if left.constant().is_none() {
                self.descend()?;
            }
        }
        self.depth = depth;
        Some(left)
    }

    fn unary(&mut self) -> Option<Expr> {
        let depth = self.depth;
        self.descend()?;
        let expr = if self.accept("-") {
            combine(Operator::Subtract, Expr::Constant(0), self.unary()?)
        } else if self.accept("+") {
            combine(Operator::Add, Expr::Constant(0), self.unary()?)
        } else if self.accept("~") {
            combine(Operator::BitXor, Expr::Constant(u64::MAX), self.unary()?)
        } else if !self.in_table && self.accept("!") {
            combine(Operator::Equal, Expr::Constant(0), self.unary()?)
        } else if let Some(name) = self.cast() {
            let pointee = name.strip_suffix(" *").and_then(|name| size_of_type(name, self.machine));
            let to = IntegerType::named(&name, self.machine);
            let operand = Box::new(self.unary()?.sign_extended());
            Expr::Cast { mask: cast_mask(&name), to, pointee, operand }
        } else {
            let primary = self.primary()?;
            if self.accept("[") { self.element(primary)? } else { primary }
        };
        self.depth = depth;
        Some(expr)
    }

    /// Takes `(type)` if an operand follows. Typedefs are unknown here, so that is the only sign.
    fn cast(&mut self) -> Option<String> {
        let start = self.tokens;
        let name = self.expect("(").and_then(|()| self.type_name());
        let is_operand = |token: &Token| !matches!(token, Token::Punctuation(text) if *text != "(");
        if name.is_some() && self.accept(")") && self.tokens.first().is_some_and(is_operand) {
            return name;
        }
        self.tokens = start;
        None
    }

    fn type_name(&mut self) -> Option<String> {
        let mut name = self.word()?.to_owned();
        while let Some(word) = self.word().or_else(|| self.accept("*").then_some("*")) {
            name.extend([" ", word]);
        }
        Some(name)
    }

    fn element(&mut self, array: Expr) -> Option<Expr> {
        let index = Box::new(self.expression_before("]")?);
        let Some(slot) = array.slot() else { return Some(Expr::Absent) };
        let size = match array {
            Expr::Cast { pointee: Some(size), .. } => size,
            _ => slot.element_size,
        };
        Some(Expr::Element { array: Box::new(array), slot, size, index })
    }

    fn primary(&mut self) -> Option<Expr> {
        if let Some(slot) = self.member() {
            return Some(slot.map_or(Expr::Absent, Expr::Field));
        }
        match self.next()? {
            Token::Punctuation("(") => self.expression_before(")"),
            Token::Punctuation(_) => None,
            Token::Character(byte) => Some(literal(byte.to_string().as_bytes())),
            Token::String(text) => Some(literal(text)),
            Token::Word(name) if self.accept("(") => self.call(name),
            Token::Word(word) => {
                // Several words are a type, in a cast of a signed operand: `(unsigned long)-1`.
                while self.word().is_some() {}
                Some(literal(word.as_bytes()))
            }
        }
    }

    /// Takes `REC->name` or `(REC)->name`. The inner option says whether the field exists.
    fn member(&mut self) -> Option<Option<Slot>> {
        use Token::{Punctuation as P, Word};
        match self.tokens {
            [Word("REC"), P("->"), Word(name), rest @ ..]
            | [P("("), Word("REC"), P(")"), P("->"), Word(name), rest @ ..] => {
                self.tokens = rest;
                Some(self.slot(name))
            }
            _ => None,
        }
    }

    fn slot(&self, name: &str) -> Option<Slot> {
        self.fields.iter().find(|field| field.name() == name).map(|field| field.slot)
    }

    /// What follows `name(`, with the closing parenthesis.
    fn call(&mut self, name: &str) -> Option<Expr> {
        let expr = match name {
            "__print_flags" => {
                let value = Box::new(self.expression_before(",")?);
                let Token::String(delimiter) = self.next()? else { return None };
                self.expect(",")?;
                Expr::Flags { value, delimiter: delimiter[..].into(), names: self.table()? }
            }
            "__print_symbolic" => {
                Expr::Symbolic { value: Box::new(self.expression_before(",")?), names: self.table()? }
            }
            "__print_hex" | "__print_hex_str" => {
                let operands = Box::new([self.expression_before(",")?, self.expression()?]);
                Expr::Hex { operands, spaced: name == "__print_hex" }
            }
            "__print_array" => {
                let (array, count) = (self.expression_before(",")?, self.expression_before(",")?);
                Expr::Integers(Box::new([array, count, self.expression()?]))
            }
            "__builtin_expect" => {
                let value = self.expression_before(",")?;
                self.word()?;
                value
            }
            "sizeof" => Expr::Constant(self.size_of()?.into()),
            _ => {
                let slot = self.word().map(|field| self.slot(field))?;
                match name.replace("_rel", "").as_str() {
                    "__get_str" => slot.map_or(Expr::Absent, Expr::DynamicString),
                    "__get_bitmask" => slot.map_or(Expr::Absent, Expr::Bitmask),
                    "__get_cpumask" => slot.map_or(Expr::Absent, Expr::CpuList),
                    "__get_dynamic_array" | "__get_sockaddr" => Expr::DynamicArray(slot?),
                    "__get_dynamic_array_len" => Expr::DynamicLength(slot?),
                    _ => return None,
                }
            }
        };
        self.expect(")")?;
        Some(expr)
    }

    fn size_of(&mut self) -> Option<u32> {
        match self.member() {
            Some(slot) => slot.filter(|slot| slot.element_size == slot.size).map(|slot| slot.size),
            None => {
                let name = self.type_name().filter(|name| !name.ends_with(['*']))?;
                size_of_type(&name, self.machine)
                    .filter(|_| !name.contains("char") && !name.contains("short"))
            }
        }
    }

    fn table(&mut self) -> Option<Vec<Name>> {
        let mut names = Vec::new();
        let outer = std::mem::replace(&mut self.in_table, true);
        while self.accept("{") {
            let value = table_value(&self.expression_before(",")?)?;
            let text = match self.expression_before("}")?.without_casts() {
                Expr::Literal { text, .. } => text.clone(),
                other => (other.constant()? as i64).to_string().into_bytes().into(),
            };
            names.push(Name { value, text });
            if !self.accept(",") {
                break;
            }
        }
        self.in_table = outer;
        Some(names)
    }
}

fn literal(text: &[u8]) -> Expr {
    Expr::Literal { text: text.into(), value: lexer::leading_number(text) }
}

/// The bits that survive a cast.
fn cast_mask(type_name: &str) -> u64 {
    match type_name.trim_start_matches("unsigned ") {
        "char" | "u8" | "s8" => 0xff,
        "short" | "u16" | "s16" => 0xffff,
        "int" | "u32" | "s32" => 0xffff_ffff,
        _ => u64::MAX,
    }
}

fn table_value(expr: &Expr) -> Option<u64> {
    Some(match expr.without_casts() {
        Expr::Literal { text, value } if text.first().is_some_and(u8::is_ascii_digit) => *value,
        Expr::Literal { text, .. } => match &**text {
            b"HRTIMER_NORESTART" => 0,
            b"HRTIMER_RESTART" => 1,
            name => {
                let softirq = name.strip_suffix(b"_SOFTIRQ");
                let position = SOFTIRQS.iter().position(|known| Some(known.as_bytes()) == softirq);
                position.map_or(UNKNOWN, |position| position as u64)
            }
        },
        // perf gives up on negative values too.
        other => other.constant().map(|value| if (value as i64) < 0 { UNKNOWN } else { value })?,
    })
}
