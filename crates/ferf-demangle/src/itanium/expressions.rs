//! Expressions, as found in `decltype`, array sizes and template arguments.

use super::graph::{Id, Node};
use super::operators::{self, Operator};
use super::parser::{Parser, ScopeSyntax, sequence};

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.rest {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => parser.template_parameter(),
            [b'0'..=b'9', ..] | [b'o', b'n', ..] => parser.member_name(None),
            [b'u', rest @ ..] => {
                parser.rest = rest;
                let (name, arguments) = (parser.source_name()?, parser.template_arguments()?);
                Some(sequence![parser; name, "(", parser.commas(&arguments), ")"])
            }
            _ => parser.take(2).and_then(|code| parser.coded_expression(code)),
        })
    }

    fn coded_expression(&mut self, code: &[u8]) -> Option<Id> {
        let node = match code {
            b"sr" => return self.scoped_name(),
            b"sp" => Node::Expansion(self.expression()?),
            b"sZ" => Node::PackSize(self.expression()?),
            b"sP" => {
                Node::ArgumentCount(self.template_arguments().map(|arguments| self.graph.list(&arguments))?)
            }
            b"fp" if self.eat("T") => Node::Identifier(b"this"),
            b"fp" => Node::Primary(sequence![self; "{parm#", self.ordinal()?, "}"]),
            b"il" => Node::Primary(sequence![self; "{", self.expressions("E")?, "}"]),
            b"tl" => Node::Primary(sequence![self; self.type_()?, "{", self.expressions("E")?, "}"]),
            [b'f', side @ (b'l' | b'r' | b'L' | b'R')] => Node::Fold(self.fold(*side)?),
            b"di" => {
                return Some(sequence![self; ".", self.unqualified_name(None, None)?, self.designated()?]);
            }
            b"dx" => return Some(sequence![self; "[", self.expression()?, "]", self.designated()?]),
            b"dX" => {
                return Some(
                    sequence![self; "[", self.expression()?, " ... ", self.expression()?, "]", self.designated()?],
                );
            }
            b"cv" => return self.cast(),
            _ => return self.operation(code, operators::find(code)?),
        };
        Some(self.add(node))
    }

    fn operation(&mut self, code: &[u8], Operator { symbol, operands }: Operator) -> Option<Id> {
        Some(match code {
            b"st" => sequence![self; symbol, "(", self.type_()?, ")"],
            b"nx" => sequence![self; symbol, "(", self.expression()?, ")"],
            b"gs" => sequence![self; symbol, self.expression()?],
            b"pp" | b"mm" if !self.eat("_") => sequence![self; self.operand()?, symbol],
            b"ad" => {
                let target = self.expression()?;
                let member = self
                    .function_name(target)
                    .filter(|&name| matches!(self.graph.node(name), Node::Scoped(..)));
                sequence![self; symbol, self.add(Node::Operand(member.unwrap_or(target)))]
            }
            b"cl" => {
                let callee = self.expression()?;
                let callee = self.function_name(callee).unwrap_or_else(|| self.with_own_qualifiers(callee));
                sequence![self; self.add(Node::Operand(callee)), "(", self.expressions("E")?, ")"]
            }
            b"cc" | b"dc" | b"rc" | b"sc" => {
                sequence![self; symbol, "<", self.type_()?, ">(", self.expression()?, ")"]
            }
            b"dt" | b"pt" => {
                let object = self.operand()?;
                let is_scoped = matches!(self.rest, [b'g', b's', ..] | [b's', b'r', ..]);
                let member = if is_scoped { self.expression()? } else { self.member_name(None)? };
                sequence![self; object, symbol, self.add(Node::Operand(member))]
            }
            b"ix" => sequence![self; self.operand()?, "[", self.expression()?, "]"],
            // A bare `>` would seem to close the template arguments.
            b"gt" => sequence![self; "(", self.operand()?, symbol, self.operand()?, ")"],
            b"qu" => sequence![self; self.operand()?, symbol, self.operand()?, " : ", self.operand()?],
            b"nw" | b"na" => self.allocation()?,
            _ if operands == 0 => sequence![self; symbol],
            _ if operands == 1 => sequence![self; symbol, self.operand()?],
            _ => sequence![self; self.operand()?, symbol, self.operand()?],
        })
    }

    /// The name of the function that `node` is, unless that has qualifiers.
    fn function_name(&self, node: Id) -> Option<Id> {
        let Node::Function { name, signature } = self.graph.node(node) else { return None };
        matches!(self.graph.node(signature), Node::FunctionType { qualifiers: None, .. }).then_some(name)
    }

    /// A function's name and qualifiers, without its parameters; anything else as it is.
    fn with_own_qualifiers(&mut self, node: Id) -> Id {
        let Node::Function { name, signature } = self.graph.node(node) else { return node };
        let Node::FunctionType { qualifiers, .. } = self.graph.node(signature) else { return node };
        sequence![self; name, self.or_nothing(qualifiers)]
    }

    fn operand(&mut self) -> Option<Id> {
        let inner = self.expression()?;
        Some(self.add(Node::Operand(inner)))
    }

    fn expressions(&mut self, end: &str) -> Option<Id> {
        let members = self.until(end, Self::expression)?;
        Some(self.commas(&members))
    }

    fn member_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = self.unqualified_name(scope, None)?;
        self.maybe_template(name)
    }

    fn scoped_name(&mut self) -> Option<Id> {
        let may_be_path = matches!(self.peek(), b'0'..=b'9' | b'a'..=b'z' | b'C' | b'U' | b'L');
        let scope = if may_be_path && self.scope_syntax == ScopeSyntax::Current {
            self.met_ambiguous_scope = true;
            self.path(false).filter(|_| self.eat("E"))?
        } else {
            self.type_()?
        };
        self.member_name(Some(scope))
    }

    fn cast(&mut self) -> Option<Id> {
        let outer = std::mem::replace(&mut self.in_conversion, false);
        let target = self.type_()?;
        self.in_conversion = outer;
        let source = if self.eat("_") { self.expressions("E")? } else { self.expression()? };
        Some(sequence![self; "(", target, ")", self.add(Node::Operand(source))])
    }

    fn fold(&mut self, side: u8) -> Option<Id> {
        let symbol = operators::find(self.take(2)?)?.symbol;
        Some(match side {
            b'l' => sequence![self; "(...", symbol, self.operand()?, ")"],
            b'r' => sequence![self; "(", self.operand()?, symbol, "...)"],
            _ => sequence![self; "(", self.operand()?, symbol, "...", symbol, self.operand()?, ")"],
        })
    }

    /// What follows a designator: another, or the value.
    fn designated(&mut self) -> Option<Id> {
        match self.rest {
            [b'd', b'i' | b'x' | b'X', ..] => self.expression(),
            _ => Some(sequence![self; "=", self.operand()?]),
        }
    }

    fn allocation(&mut self) -> Option<Id> {
        let placement =
            if self.eat("_") { None } else { Some(sequence![self; "(", self.expressions("_")?, ") "]) };
        let allocated = self.type_()?;
        let rest = self.rest;
        let initializer = match rest {
            [b'i', b'l', ..] => Some(self.expression()?),
            _ if self.eat("pi") => Some(sequence![self; "(", self.expressions("E")?, ")"]),
            _ => self.expect("E").map(|()| None)?,
        };
        Some(sequence![self; "new ", self.or_nothing(placement), allocated, self.or_nothing(initializer)])
    }

    /// `L…E`: a constant, or an entity with a name.
    pub fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding(false).filter(|_| self.eat("E"));
        }
        let code = self.rest;
        let kind = self.type_()?;
        if code.starts_with(b"Dn") && self.eat("E") {
            return Some(kind);
        }
        let sign = if self.eat("n") { "-" } else { "" };
        let digits =
            self.take(self.rest.iter().position(|&byte| byte == b'E').filter(|&length| length > 0)?)?;
        self.expect("E")?;
        let value = self.add(Node::Text(digits));
        let suffix = match (code, sign, digits) {
            ([b'b', ..], "", b"0") => return Some(sequence![self; "false"]),
            ([b'b', ..], "", b"1") => return Some(sequence![self; "true"]),
            ([b'i', ..], ..) => "",
            ([b'j', ..], ..) => "u",
            ([b'l', ..], ..) => "l",
            ([b'm', ..], ..) => "ul",
            ([b'x', ..], ..) => "ll",
            ([b'y', ..], ..) => "ull",
            // A floating-point constant is shown as the bits that it was mangled to.
            ([b'd'..=b'g', ..] | [b'D', b'h' | b'F', ..], ..) => {
                return Some(sequence![self; "(", kind, ")", sign, "[", value, "]"]);
            }
            _ => return Some(sequence![self; "(", kind, ")", sign, value]),
        };
        Some(sequence![self; sign, value, suffix])
    }
}
