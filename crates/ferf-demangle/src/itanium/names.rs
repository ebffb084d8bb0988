//! Names: nested, local and unqualified; substitutions; template arguments.

use super::graph::{Id, Node};
use super::operators;
use super::parser::{Parser, sequence};

/// A name, and what it says about the `this` of the member function that it names.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub id: Id,
    pub qualifiers: Option<Id>,
    pub has_explicit_object: bool,
    /// The name is nothing but a substitution, so it is no new candidate for one.
    pub is_substitution: bool,
}

impl From<Id> for Name {
    fn from(id: Id) -> Name {
        Name { id, qualifiers: None, has_explicit_object: false, is_substitution: false }
    }
}

impl Parser<'_> {
    pub fn name(&mut self) -> Option<Name> {
        self.nested(|parser| match parser.peek() {
            b'N' => parser.nested_name(),
            b'Z' => parser.local_name(),
            b'U' => parser.unqualified_name(None, None).map(Name::from),
            _ => parser.unscoped_name(),
        })
    }

    pub fn plain_name(&mut self) -> Option<Id> {
        let name = self.name()?;
        Some(self.with_qualifiers(name))
    }

    pub fn with_qualifiers(&mut self, name: Name) -> Id {
        name.qualifiers.map_or(name.id, |qualifiers| self.sequence(&[name.id, qualifiers]))
    }

    fn unscoped_name(&mut self) -> Option<Name> {
        let scope = self.eat("St").then(|| self.add(Node::Identifier(b"std")));
        let mut module = None;
        if self.peek() == b'S' {
            let earlier = self.substitution(false)?;
            if !self.is_module(earlier) {
                let id = self.maybe_template(earlier).filter(|_| scope.is_none())?;
                return Some(Name { is_substitution: id == earlier, ..id.into() });
            }
            module = Some(earlier);
        }
        let name = self.unqualified_name(scope, module)?;
        if self.peek() == b'I' {
            self.remember(name);
        }
        self.maybe_template(name).map(Name::from)
    }

    fn nested_name(&mut self) -> Option<Name> {
        self.expect("N")?;
        let has_explicit_object = self.eat("H");
        let mut qualifiers = self.function_qualifiers()?;
        qualifiers.extend(self.reference_qualifier());
        let qualifiers = (!qualifiers.is_empty()).then(|| self.sequence(&qualifiers));
        let id = self.path(true)?;
        self.expect("E")?;
        Some(Name { qualifiers, has_explicit_object, ..id.into() })
    }

    /// `a::b<c>::d`, up to an `E`.
    pub fn path(&mut self, makes_candidates: bool) -> Option<Id> {
        let mut path = None;
        loop {
            let longer = match self.rest {
                [b'D', b'T' | b't', ..] if path.is_none() => self.type_()?,
                [b'T', ..] if path.is_none() => self.template_parameter()?,
                [b'I', ..] => self.maybe_template(path?)?,
                // What follows is in the initialiser of the member just named.
                [b'M', rest @ ..] => {
                    self.rest = rest;
                    continue;
                }
                [b'S', ..] => match self.substitution(true)? {
                    module if self.is_module(module) => self.unqualified_name(path, Some(module))?,
                    earlier if path.replace(earlier).is_none() => continue,
                    _ => return None,
                },
                _ => self.unqualified_name(path, None)?,
            };
            if self.peek() == b'E' {
                return Some(longer);
            }
            path = Some(if makes_candidates { self.remember(longer) } else { longer });
        }
    }

    fn local_name(&mut self) -> Option<Name> {
        self.expect("Z")?;
        let mut scope = self.encoding(false)?;
        self.expect("E")?;
        // The enclosing function's result type would read as that of the local one.
        if let Node::Function { signature, .. } = self.graph.node(scope)
            && let Node::FunctionType { result, .. } = &mut self.graph.nodes[signature as usize]
        {
            *result = None;
        }
        let entity = if self.eat("s") {
            self.discriminator()?;
            self.add(Node::Identifier(b"string literal")).into()
        } else {
            if self.eat("d") {
                scope = sequence![self; scope, "::{default arg#", self.ordinal()?, "}"];
            }
            // A lambda or unnamed type carries its own number.
            let is_numbered = self.peek() == b'U';
            let entity = self.name()?;
            if !is_numbered {
                self.discriminator()?;
            }
            entity
        };
        Some(Name { id: self.add(Node::Local(scope, entity.id)), is_substitution: false, ..entity })
    }

    fn discriminator(&mut self) -> Option<()> {
        if self.eat("_") {
            let is_long = self.eat("_");
            if self.number()? >= 10 && is_long {
                self.expect("_")?;
            }
        }
        Some(())
    }

    pub fn unqualified_name(&mut self, scope: Option<Id>, module: Option<Id>) -> Option<Id> {
        let module = self.module(module)?;
        let is_friend = self.eat("F");
        let mut name = match self.peek() {
            b'0'..=b'9' => self.source_name()?,
            b'a'..=b'z' => self.operator_name()?,
            _ if self.eat("DC") => {
                let names = self.until("E", Self::source_name)?;
                sequence![self; "[", self.commas(&names), "]"]
            }
            b'C' | b'D' => self.structor()?,
            _ if self.eat("L") => self.source_name().filter(|_| self.discriminator().is_some())?,
            _ if self.eat("Ul") => self.lambda()?,
            _ if self.eat("Ut") => {
                let unnamed = sequence![self; "{unnamed type#", self.ordinal()?, "}"];
                self.remember(unnamed)
            }
            _ => return None,
        };
        if let Some(module) = module {
            name = sequence![self; name, "@", module];
        }
        name = self.abi_tags(name)?;
        if is_friend {
            name = sequence![self; name, "[friend]"];
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    /// Extends `module` by any parts that follow.
    pub fn module(&mut self, mut module: Option<Id>) -> Option<Option<Id>> {
        while self.eat("W") {
            let separator = if self.eat("P") { ":" } else { module.map_or("", |_| ".") };
            let text = sequence![self; self.or_nothing(module), separator, self.source_name()?];
            let longer = self.add(Node::Module(text));
            module = Some(self.remember(longer));
        }
        Some(module)
    }

    fn is_module(&self, node: Id) -> bool {
        matches!(self.graph.node(node), Node::Module(_))
    }

    pub fn source_name(&mut self) -> Option<Id> {
        let length = self.number().filter(|&length| length > 0)?;
        let text = self.take(length as usize)?;
        let is_anonymous = matches!(text.strip_prefix(b"_GLOBAL_"), Some([b'.' | b'_' | b'$', b'N', ..]));
        self.class_name =
            Some(self.add(Node::Identifier(if is_anonymous { b"(anonymous namespace)" } else { text })));
        self.class_name
    }

    fn abi_tags(&mut self, mut name: Id) -> Option<Id> {
        let class_name = self.class_name;
        while self.eat("B") {
            name = sequence![self; name, "[abi:", self.source_name()?, "]"];
        }
        self.class_name = class_name;
        Some(name)
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        Some(match self.take(2)? {
            b"cv" => {
                let outer = std::mem::replace(&mut self.in_conversion, true);
                let target = self.type_()?;
                self.in_conversion = outer;
                self.add(Node::Conversion(target))
            }
            b"li" => sequence![self; "operator\"\" ", self.source_name()?],
            [b'v', b'0'..=b'9'] => sequence![self; "operator ", self.source_name()?],
            code => {
                let symbol = operators::find(code)?.symbol.trim_end();
                let is_word = symbol.starts_with(|first: char| first.is_ascii_lowercase());
                sequence![self; if is_word { "operator " } else { "operator" }, symbol]
            }
        })
    }

    fn structor(&mut self) -> Option<Id> {
        let name = match self.take(2)? {
            [b'C', b'1'..=b'5'] => self.class_name?,
            [b'D', b'0'..=b'2' | b'4' | b'5'] => sequence![self; "~", self.class_name?],
            // An inherited constructor takes the name of the base class.
            b"CI" if matches!(self.take(1)?, [b'1'..=b'5']) => self.type_().and(self.class_name)?,
            _ => return None,
        };
        Some(self.add(Node::Structor(name)))
    }

    fn lambda(&mut self) -> Option<Id> {
        let (mut declared, mut head) = (Vec::new(), Vec::new());
        while matches!(self.rest, [b'T', b'y' | b'n' | b't' | b'p', ..]) {
            let (kind, prefix) = self.parameter_declaration()?;
            let name = sequence![self; prefix, self.add(Node::Number(declared.len() as u32))];
            declared.push(name);
            head.push(sequence![self; kind, " ", name]);
        }
        let head = (!head.is_empty()).then(|| sequence![self; "<", self.commas(&head), ">"]);
        let parameters = self.parameters()?;
        self.expect("E")?;
        let text =
            sequence![self; "{lambda", self.or_nothing(head), "(", parameters, ")#", self.ordinal()?, "}"];
        let declared = self.graph.list(&declared);
        Some(self.add(Node::Lambda { declared, text }))
    }

    /// The kind of a lambda's template parameter, and how made-up names for that kind begin.
    fn parameter_declaration(&mut self) -> Option<(Id, &'static str)> {
        self.nested(|parser| match parser.take(2)? {
            b"Ty" => Some((sequence![parser; "typename"], "$T")),
            b"Tn" => Some((parser.type_()?, "$N")),
            b"Tt" => {
                let inner = parser.until("E", |parser| Some(parser.parameter_declaration()?.0))?;
                Some((sequence![parser; "template<", parser.commas(&inner), "> class"], "$TT"))
            }
            b"Tp" => {
                parser.parameter_declaration().map(|(kind, prefix)| (sequence![parser; kind, "..."], prefix))
            }
            _ => None,
        })
    }

    pub fn substitution(&mut self, is_in_path: bool) -> Option<Id> {
        self.expect("S")?;
        if !self.peek().is_ascii_lowercase() {
            let digits = self.take(self.rest.iter().position(|&byte| byte == b'_')?)?;
            self.expect("_")?;
            let number = digits.iter().try_fold(0usize, |value, &digit| {
                let digit = char::from(digit).to_digit(36).filter(|_| !digit.is_ascii_lowercase())?;
                value.checked_mul(36)?.checked_add(digit as usize)
            });
            return self.substitutions.get(number?.checked_add(usize::from(!digits.is_empty()))?).copied();
        }
        let (short, class, arguments) = match self.take(1)? {
            b"t" => return Some(self.add(Node::Text(b"std"))),
            b"a" => ("std::allocator", "allocator", ""),
            b"b" => ("std::basic_string", "basic_string", ""),
            b"s" => ("std::string", "basic_string", "<char, std::char_traits<char>, std::allocator<char> >"),
            b"i" => ("std::istream", "basic_istream", "<char, std::char_traits<char> >"),
            b"o" => ("std::ostream", "basic_ostream", "<char, std::char_traits<char> >"),
            b"d" => ("std::iostream", "basic_iostream", "<char, std::char_traits<char> >"),
            _ => return None,
        };
        self.class_name = Some(self.add(Node::Text(class.as_bytes())));
        // A constructor is not named after a typedef.
        let name = match is_in_path && matches!(self.peek(), b'C' | b'D') {
            true => sequence![self; "std::", class, arguments],
            false => self.add(Node::Text(short.as_bytes())),
        };
        let tagged = self.abi_tags(name)?;
        Some(if tagged == name { name } else { self.remember(tagged) })
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        let index = self.index()?;
        Some(self.add(Node::TemplateParameter(index)))
    }

    /// `name`, with the template arguments that follow if there are any.
    pub fn maybe_template(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let arguments = self.template_arguments()?;
        let arguments = self.commas(&arguments);
        Some(self.add(Node::Template { name, arguments }))
    }

    /// Up to and including the closing `E`.
    pub fn template_arguments(&mut self) -> Option<Vec<Id>> {
        let class_name = self.class_name;
        let arguments = self.until("E", Self::template_argument)?;
        self.class_name = class_name;
        Some(arguments)
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.peek() {
            b'L' => parser.literal(),
            _ if parser.eat("X") => parser.expression().filter(|_| parser.eat("E")),
            _ if parser.eat("J") || parser.eat("I") => {
                parser.template_arguments().map(|pack| parser.commas(&pack))
            }
            _ => parser.type_(),
        })
    }
}
