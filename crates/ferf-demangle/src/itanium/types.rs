//! Types.

use super::graph::{Id, Modifier, Node};
use super::parser::{Parser, sequence};

/// The types with a code of their own, and the length of that code.
fn builtin(code: &[u8]) -> Option<(&'static str, usize)> {
    let name = match code {
        [b'a', ..] => "signed char",
        [b'b', ..] => "bool",
        [b'c', ..] => "char",
        [b'd', ..] => "double",
        [b'e', ..] => "long double",
        [b'f', ..] => "float",
        [b'g', ..] => "__float128",
        [b'h', ..] => "unsigned char",
        [b'i', ..] => "int",
        [b'j', ..] => "unsigned int",
        [b'l', ..] => "long",
        [b'm', ..] => "unsigned long",
        [b'n', ..] => "__int128",
        [b'o', ..] => "unsigned __int128",
        [b's', ..] => "short",
        [b't', ..] => "unsigned short",
        [b'v', ..] => "void",
        [b'w', ..] => "wchar_t",
        [b'x', ..] => "long long",
        [b'y', ..] => "unsigned long long",
        [b'z', ..] => "...",
        [b'D', b'd', ..] => "decimal64",
        [b'D', b'e', ..] => "decimal128",
        [b'D', b'f', ..] => "decimal32",
        [b'D', b'h', ..] => "half",
        [b'D', b'i', ..] => "char32_t",
        [b'D', b'n', ..] => "decltype(nullptr)",
        [b'D', b's', ..] => "char16_t",
        [b'D', b'u', ..] => "char8_t",
        [b'D', b'F', b'1', b'6', b'b', ..] => return Some(("std::bfloat16_t", 5)),
        _ => return None,
    };
    Some((name, if code[0] == b'D' { 2 } else { 1 }))
}

impl Parser<'_> {
    pub fn type_(&mut self) -> Option<Id> {
        if let Some((name, length)) = builtin(self.rest) {
            self.take(length);
            return Some(self.add(Node::Text(name.as_bytes())));
        }
        if self.eat("Da") {
            return Some(self.add(Node::Identifier(b"auto")));
        }
        if self.eat("Dc") {
            return Some(self.add(Node::Identifier(b"decltype(auto)")));
        }
        if self.eat("DF") {
            let bits = self.digits();
            let extended = if self.eat("x") { "x" } else { self.expect("_").map(|()| "")? };
            return Some(sequence![self; "_Float", self.add(Node::Text(bits)), extended]);
        }
        if self.peek() == b'S' {
            let name = self.name()?;
            return Some(if name.is_substitution { name.id } else { self.remember(name.id) });
        }
        let compound = self.nested(Self::compound_type)?;
        Some(self.remember(compound))
    }

    fn compound_type(&mut self) -> Option<Id> {
        let rest = self.rest;
        let modifier = match rest {
            [b'r' | b'V' | b'K' | b'F', ..] | [b'D', b'x' | b'o' | b'O' | b'w', ..] => {
                return self.qualified_type();
            }
            [b'T', ..] => return self.parameter_type(),
            _ if self.eat("u") => return self.source_name().map(|name| self.sequence(&[name])),
            _ if self.eat("A") => return self.array_type(),
            _ if self.eat("Dp") => return self.type_().map(|pattern| self.add(Node::Expansion(pattern))),
            _ if self.eat("DT") || self.eat("Dt") => {
                return Some(sequence![self; "decltype (", self.expression()?, ")"])
                    .filter(|_| self.eat("E"));
            }
            _ if self.eat("P") => Modifier::Pointer,
            _ if self.eat("R") => Modifier::LvalueReference,
            _ if self.eat("O") => Modifier::RvalueReference,
            _ if self.eat("M") => Modifier::MemberOf(self.type_()?),
            _ if self.eat("C") => Modifier::Suffix(sequence![self; " _Complex"]),
            _ if self.eat("G") => Modifier::Suffix(sequence![self; " _Imaginary"]),
            _ if self.eat("U") => {
                let name = self.source_name()?;
                Modifier::Suffix(sequence![self; " ", self.maybe_template(name)?])
            }
            _ if self.eat("Dv") => {
                let size = if self.eat("_") {
                    self.expression()?
                } else {
                    self.number().map(|size| self.add(Node::Number(size)))?
                };
                self.expect("_")?;
                Modifier::Suffix(sequence![self; " __vector(", size, ")"])
            }
            [b'D', ..] => return None,
            _ => return self.plain_name(),
        };
        let inner = self.type_()?;
        Some(self.add(Node::Modified(modifier, inner)))
    }

    /// Qualifiers before a function type belong to the function, and make one candidate with it.
    fn qualified_type(&mut self) -> Option<Id> {
        let start = self.rest;
        let mut qualifiers = self.function_qualifiers()?;
        if !self.eat("F") {
            let codes = &start[..start.len() - self.rest.len()];
            let inner = self.type_()?;
            return codes.iter().rev().try_fold(inner, |inner, &code| {
                Some(self.add(Node::Modified(Modifier::Qualifier(qualifier(code)?), inner)))
            });
        }
        // `extern "C"` is not shown.
        self.eat("Y");
        self.eat("J");
        let (result, parameters) = (self.type_()?, self.parameters()?);
        qualifiers.extend(self.reference_qualifier());
        self.expect("E")?;
        let qualifiers = Some(self.sequence(&qualifiers));
        Some(self.add(Node::FunctionType { result: Some(result), parameters, qualifiers }))
    }

    /// In the order in which they are printed, which is the reverse of the mangled one.
    pub fn function_qualifiers(&mut self) -> Option<Vec<Id>> {
        let mut qualifiers = Vec::new();
        loop {
            let next = match qualifier(self.peek()) {
                Some(word) => self.take(1).map(|_| self.add(Node::Text(word.as_bytes())))?,
                None if self.eat("Dx") => sequence![self; " transaction_safe"],
                None if self.eat("Do") => sequence![self; " noexcept"],
                None if self.eat("DO") => {
                    sequence![self; " noexcept(", self.expression()?, self.expect("E").map(|()| ")")?]
                }
                None if self.eat("Dw") => {
                    sequence![self; " throw(", self.parameters()?, self.expect("E").map(|()| ")")?]
                }
                None => return Some(qualifiers),
            };
            qualifiers.insert(0, next);
        }
    }

    pub fn reference_qualifier(&mut self) -> Option<Id> {
        let text = if self.eat("R") { " &" } else { self.expect("O").map(|()| " &&")? };
        Some(self.add(Node::Text(text.as_bytes())))
    }

    pub fn parameters(&mut self) -> Option<Id> {
        let is_void = self.peek() == b'v';
        let mut parameters = Vec::new();
        while !matches!(self.rest, [] | [b'E' | b'.' | b'Q', ..] | [b'R' | b'O', b'E', ..]) {
            parameters.push(self.type_()?);
        }
        match parameters.len() {
            0 => None,
            1 if is_void => Some(self.commas(&[])),
            _ => Some(self.commas(&parameters)),
        }
    }

    fn array_type(&mut self) -> Option<Id> {
        let size = match self.peek() {
            b'_' | b'0'..=b'9' => Node::Text(self.digits()),
            _ => Node::Primary(self.expression()?),
        };
        let size = self.add(size);
        self.expect("_")?;
        let element = self.type_()?;
        Some(self.add(Node::Array { size, element }))
    }

    fn parameter_type(&mut self) -> Option<Id> {
        let parameter = self.template_parameter()?;
        if self.peek() != b'I' {
            return Some(parameter);
        }
        if !self.in_conversion {
            self.remember(parameter);
            return self.maybe_template(parameter);
        }
        // In `operator T<int>` the arguments are the operator's, unless a second list follows.
        let (rest, candidates) = (self.rest, self.substitutions.len());
        if let Some(template) = self.maybe_template(parameter).filter(|_| self.peek() == b'I') {
            self.remember(parameter);
            return Some(template);
        }
        self.rest = rest;
        self.substitutions.truncate(candidates);
        Some(parameter)
    }
}

fn qualifier(code: u8) -> Option<&'static str> {
    match code {
        b'K' => Some(" const"),
        b'V' => Some(" volatile"),
        b'r' => Some(" restrict"),
        _ => None,
    }
}
