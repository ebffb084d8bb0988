//! The parser's state, its small steps, and the top of the grammar.

use super::graph::{Graph, Id, Node};

/// Deeper than any real name, and shallow enough for a small stack.
const DEEPEST: u32 = 256;

/// `A::x` in an expression was once `sr1A1x` and is now `sr1AE1x`. Only failure tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ScopeSyntax {
    Current,
    Old,
}

/// Text or a node, for [`sequence!`].
pub(super) trait Piece {
    fn into_node(self, graph: &mut Graph) -> Id;
}

impl Piece for Id {
    fn into_node(self, _: &mut Graph) -> Id {
        self
    }
}

impl Piece for &'static str {
    fn into_node(self, graph: &mut Graph) -> Id {
        graph.add(Node::Text(self.as_bytes()))
    }
}

/// A node that prints the pieces, which are evaluated in order, one after another.
macro_rules! sequence {
    ($parser:ident; $($piece:expr),+) => {{
        let pieces = [$({ let piece = $piece; $crate::itanium::parser::Piece::into_node(piece, &mut $parser.graph) }),+];
        $parser.sequence(&pieces)
    }};
}
pub(super) use sequence;

pub(super) struct Parser<'a> {
    pub rest: &'a [u8],
    pub graph: Graph<'a>,
    pub substitutions: Vec<Id>,
    /// What a constructor would be called here.
    pub class_name: Option<Id>,
    /// Inside the type of `operator T`, where template arguments may be the operator's own.
    pub in_conversion: bool,
    pub scope_syntax: ScopeSyntax,
    pub met_ambiguous_scope: bool,
    depth: u32,
    /// Bounds the work that backtracking can cause.
    steps_left: usize,
}

impl<'a> Parser<'a> {
    pub fn new(symbol: &'a [u8], scope_syntax: ScopeSyntax) -> Parser<'a> {
        Parser {
            rest: symbol,
            graph: Graph::with_capacity(symbol.len()),
            substitutions: Vec::with_capacity(32),
            class_name: None,
            in_conversion: false,
            scope_syntax,
            met_ambiguous_scope: false,
            depth: 0,
            steps_left: 16 * symbol.len(),
        }
    }

    /// The whole input.
    pub fn symbol(&mut self) -> Option<Id> {
        if let [b'_', b'G', _, _, _, _, _, _, b'.' | b'_' | b'$', kind @ (b'I' | b'D'), b'_', key @ ..] =
            self.rest
        {
            self.rest = key;
            let key = if self.eat("_Z") { self.encoding(false)? } else { self.add(Node::Text(key)) };
            let what = if *kind == b'I' { "global constructors" } else { "global destructors" };
            return Some(sequence![self; what, " keyed to ", key]);
        }
        self.expect("_Z")?;
        let mut root = self.encoding(true)?;
        while let Some(suffix) = self.clone_suffix() {
            root = sequence![self; root, " [clone ", self.add(Node::Text(suffix)), "]"];
        }
        self.rest.is_empty().then_some(root)
    }

    /// `.cold`, `.constprop.0`, `.llvm.1234`
    fn clone_suffix(&mut self) -> Option<&'a [u8]> {
        let run = |text: &[u8], is_member: fn(&u8) -> bool| {
            let length = text.strip_prefix(b".")?.iter().take_while(|byte| is_member(byte)).count();
            (length > 0).then_some(length + 1)
        };
        let mut length = run(self.rest, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))?;
        while let Some(more) = run(&self.rest[length..], u8::is_ascii_digit) {
            length += more;
        }
        self.take(length)
    }

    pub fn encoding(&mut self, is_whole_symbol: bool) -> Option<Id> {
        self.nested(|parser| match parser.peek() {
            b'G' | b'T' => parser.special_name(),
            _ => parser.function_or_data(is_whole_symbol),
        })
    }

    fn function_or_data(&mut self, is_whole_symbol: bool) -> Option<Id> {
        let name = self.name()?;
        if matches!(self.peek(), 0 | b'E') {
            return Some(self.with_qualifiers(name));
        }
        let has_result = self.eat("J") || self.has_result_type(name.id);
        let result = if has_result { Some(self.type_()?) } else { None };
        let mut parameters = self.parameters()?;
        if name.has_explicit_object {
            parameters = sequence![self; "this ", parameters];
        }
        let result =
            result.filter(|_| is_whole_symbol || !matches!(self.graph.node(name.id), Node::Local(..)));
        let mut qualifiers = name.qualifiers;
        if self.eat("Q") {
            qualifiers = Some(sequence![self; self.or_nothing(qualifiers), " requires ", self.expression()?]);
        }
        let signature = self.add(Node::FunctionType { result, parameters, qualifiers });
        Some(self.add(Node::Function { name: name.id, signature }))
    }

    fn has_result_type(&self, name: Id) -> bool {
        let Node::Template { mut name, .. } = self.graph.innermost(name) else { return false };
        while let Node::Scoped(_, last) | Node::Local(_, last) = self.graph.node(name) {
            name = last;
        }
        !matches!(self.graph.node(name), Node::Structor(_) | Node::Conversion(_))
    }

    fn special_name(&mut self) -> Option<Id> {
        let (what, subject) = match self.take(2)? {
            b"TV" => ("vtable for ", self.type_()?),
            b"TT" => ("VTT for ", self.type_()?),
            b"TI" => ("typeinfo for ", self.type_()?),
            b"TS" => ("typeinfo name for ", self.type_()?),
            b"TF" => ("typeinfo fn for ", self.type_()?),
            b"TH" => ("TLS init function for ", self.plain_name()?),
            b"TW" => ("TLS wrapper function for ", self.plain_name()?),
            b"TA" => ("template parameter object for ", self.template_argument()?),
            b"GV" => ("guard variable for ", self.plain_name()?),
            b"GA" => ("hidden alias for ", self.encoding(false)?),
            b"GT" if self.eat("n") => ("non-transaction clone for ", self.encoding(false)?),
            b"GT" if self.eat("t") => ("transaction clone for ", self.encoding(false)?),
            b"GI" => ("initializer for module ", self.module(None)??),
            b"Th" => ("non-virtual thunk to ", self.offsets(1).and_then(|()| self.encoding(false))?),
            b"Tv" => ("virtual thunk to ", self.offsets(2).and_then(|()| self.encoding(false))?),
            b"Tc" => {
                for _ in 0..2 {
                    let count = if self.eat("h") { 1 } else { self.expect("v").map(|()| 2)? };
                    self.offsets(count)?;
                }
                ("covariant return thunk to ", self.encoding(false)?)
            }
            b"TC" => {
                let derived = self.type_()?;
                self.offsets(1)?;
                ("construction vtable for ", sequence![self; self.type_()?, "-in-", derived])
            }
            b"GR" => {
                let (name, number) = (self.plain_name()?, self.number()?);
                ("reference temporary #", sequence![self; self.add(Node::Number(number)), " for ", name])
            }
            _ => return None,
        };
        Some(sequence![self; what, subject])
    }

    fn offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.eat("n");
            self.number()?;
            self.expect("_")
        })
    }

    /// Runs a rule that may, through others, run itself.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| self.depth < DEEPEST)?;
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    /// Repeats `rule` up to and including `end`.
    pub fn until(&mut self, end: &str, mut rule: impl FnMut(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut members = Vec::new();
        while !self.eat(end) {
            members.push(rule(self)?);
        }
        Some(members)
    }

    /// The next byte, or 0 at the end.
    pub fn peek(&self) -> u8 {
        self.rest.first().copied().unwrap_or(0)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    pub fn digits(&mut self) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count()).unwrap_or_default()
    }

    /// A decimal number; 0 if there are no digits.
    pub fn number(&mut self) -> Option<u32> {
        let append = |value: i32, digit: &u8| value.checked_mul(10)?.checked_add(i32::from(digit - b'0'));
        self.digits().iter().try_fold(0, append).map(|value| value as u32)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self) -> Option<u32> {
        let index = if self.peek() == b'_' { 0 } else { self.number()? + 1 };
        self.expect("_").map(|()| index)
    }

    /// An index, to be printed counting from 1.
    pub fn ordinal(&mut self) -> Option<Id> {
        let index = self.index()?;
        Some(self.add(Node::Number(index + 1)))
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.graph.add(node)
    }

    pub fn sequence(&mut self, members: &[Id]) -> Id {
        let list = self.graph.list(members);
        self.add(Node::Sequence(list))
    }

    pub fn commas(&mut self, members: &[Id]) -> Id {
        let list = self.graph.list(members);
        self.add(Node::Commas(list))
    }

    pub fn or_nothing(&mut self, node: Option<Id>) -> Id {
        node.unwrap_or_else(|| self.add(Node::Text(b"")))
    }

    /// Makes `node` a candidate for substitution.
    pub fn remember(&mut self, node: Id) -> Id {
        self.substitutions.push(node);
        node
    }
}
