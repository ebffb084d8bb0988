//! The names that a `print fmt` gives to a field's flags or constants.

use crate::expr::Expr;
use crate::field::{Field, Slot};

/// One `__print_flags` or `__print_symbolic`.
#[derive(Debug)]
pub struct NameTable<'a> {
    /// The field whose value it names.
    pub field: &'a str,
    /// What goes between the names of flags; `None` for constants.
    pub delimiter: Option<&'a [u8]>,
    /// Each value with its name.
    pub names: Vec<(u64, &'a [u8])>,
}

impl Expr {
    fn operands(&self) -> &[Expr] {
        match self {
            Expr::Cast { operand, .. }
            | Expr::Typed(_, operand)
            | Expr::Flags { value: operand, .. }
            | Expr::Symbolic { value: operand, .. } => std::slice::from_ref(operand),
            Expr::Binary(_, operands) | Expr::SignAware(_, _, operands) => &operands[..],
            Expr::Choice(operands) => &operands[..],
            _ => &[],
        }
    }

    fn last_field(&self) -> Option<Slot> {
        match self {
            Expr::Field(slot) => Some(*slot),
            _ => self.operands().iter().rev().find_map(Expr::last_field),
        }
    }

    pub(crate) fn collect_tables<'a>(&'a self, fields: &'a [Field], tables: &mut Vec<NameTable<'a>>) {
        let (delimiter, names) = match self {
            Expr::Flags { delimiter, names, .. } => (Some(&**delimiter), names),
            Expr::Symbolic { names, .. } => (None, names),
            _ => return self.operands().iter().for_each(|operand| operand.collect_tables(fields, tables)),
        };
        if let Some(field) =
            self.last_field().and_then(|slot| fields.iter().find(|field| field.slot.offset == slot.offset))
        {
            let names = names.iter().map(|name| (name.value, &*name.text)).collect();
            tables.push(NameTable { field: field.name(), delimiter, names });
        }
    }
}
