//! Writes a parsed name out.
//!
//! C++ declarators read inside out: the `*` of a pointer to a function goes in the middle of the
//! function's type. So printing a type passes down what surrounds it, and a function or array type
//! takes that over and reports that it has.

use super::graph::{Graph, Id, List, Modifier, Node};
use crate::LONGEST_NAME;

const DEEPEST: u32 = 512;
/// Empty packs can make the work explode while the output stays short.
const MOST_STEPS: u32 = 4 << 20;

/// Which template arguments `T_` refers to: an index into [`Printer::scopes`].
type Scope = Option<u32>;

#[derive(Clone, Copy)]
enum Layer {
    Modifier(Modifier),
    Array {
        size: Id,
    },
    Function {
        parameters: Id,
        qualifiers: Option<Id>,
    },
    /// The name being declared.
    Name(Id),
}

/// What surrounds a type, innermost first.
struct Declarator<'d> {
    layer: Layer,
    scope: Scope,
    outer: Around<'d>,
}

type Around<'d> = Option<&'d Declarator<'d>>;

fn layers<'d>(around: Around<'d>) -> impl Iterator<Item = &'d Declarator<'d>> {
    std::iter::successors(around, |declarator| declarator.outer)
}

/// The cv-qualifiers that apply directly.
fn qualifiers_of<'d>(around: Around<'d>) -> impl Iterator<Item = &'static str> {
    layers(around).map_while(|declarator| match declarator.layer {
        Layer::Modifier(Modifier::Qualifier(word)) => Some(word),
        _ => None,
    })
}

struct Printer<'g> {
    graph: &'g Graph<'g>,
    text: Vec<u8>,
    /// The byte written last, even if it was taken back since.
    last: u8,
    /// Template arguments, and the scope that they were written in.
    scopes: Vec<(Id, Scope)>,
    scope: Scope,
    /// Where each parameter under a reference was first printed. A substitution keeps that meaning.
    first_scopes: Vec<(Id, Scope)>,
    /// The arguments of the template whose name is being printed.
    arguments: Option<Id>,
    /// Which member of its pack a parameter stands for; `None` for all.
    pack_index: Option<usize>,
    /// Inside a lambda's signature, the template parameters that it declares.
    lambda: Option<List>,
    /// For each node, how many times it is being printed at this moment.
    open: Vec<u8>,
    depth: u32,
    steps: u32,
}

pub(super) fn print(graph: &Graph, root: Id) -> Option<Vec<u8>> {
    let mut printer = Printer {
        graph,
        text: Vec::with_capacity(256),
        last: 0,
        scopes: Vec::new(),
        scope: None,
        first_scopes: Vec::new(),
        arguments: None,
        pack_index: Some(0),
        lambda: None,
        open: vec![0; graph.nodes.len()],
        depth: 0,
        steps: 0,
    };
    printer.alone(root)?;
    Some(printer.text)
}

impl<'g> Printer<'g> {
    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.text.extend_from_slice(text.as_ref());
        self.last = text.as_ref().last().copied().unwrap_or(self.last);
    }

    fn alone(&mut self, id: Id) -> Option<()> {
        self.node(id, None).map(drop)
    }

    /// Prints a node, and says whether it printed what is `around` it too.
    fn node(&mut self, id: Id, around: Around) -> Option<bool> {
        self.descend()?;
        self.open[id as usize] += 1;
        // Template arguments can refer to themselves.
        let took_over = (self.open[id as usize] <= 2).then(|| self.dispatch(id, around))??;
        self.open[id as usize] -= 1;
        self.depth -= 1;
        Some(took_over)
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        self.steps += 1;
        (self.depth < DEEPEST && self.steps < MOST_STEPS && self.text.len() < LONGEST_NAME).then_some(())
    }

    fn dispatch(&mut self, id: Id, around: Around) -> Option<bool> {
        match self.graph.node(id) {
            Node::Identifier(text) | Node::Text(text) => self.write(text),
            Node::Number(number) => self.write(number.to_string()),
            Node::Sequence(list) => return self.joined(self.graph.members(list), "", around),
            Node::Commas(list) => return self.commas(self.graph.members(list), around),
            Node::Primary(inner) | Node::Structor(inner) | Node::Module(inner) => {
                return self.node(inner, around);
            }
            Node::Operand(inner) => return self.operand(inner, around),
            Node::Scoped(scope, name) | Node::Local(scope, name) => {
                return self.joined(&[scope, name], "::", around);
            }
            Node::Conversion(target) => self.conversion(target)?,
            Node::Template { name, arguments } => {
                let outer = self.arguments.replace(arguments);
                self.alone(name)?;
                self.angle_brackets(arguments)?;
                self.arguments = outer;
            }
            Node::TemplateParameter(index) => return self.parameter(index, around),
            Node::Expansion(pattern) => return self.expansion(pattern, around),
            Node::PackSize(pattern) => self.pack_size(pattern).map(|size| self.write(size.to_string()))?,
            Node::ArgumentCount(list) => {
                let mut total = 0;
                for &argument in self.graph.members(list) {
                    total += if let Node::Expansion(pattern) = self.graph.node(argument) {
                        self.pack_size(pattern)?
                    } else {
                        1
                    };
                }
                self.write(total.to_string());
            }
            Node::Fold(inner) => {
                let outer = self.pack_index.take();
                self.alone(inner)?;
                self.pack_index = outer;
            }
            Node::Lambda { declared, text } => {
                let outer = self.lambda.replace(declared);
                let took_over = self.node(text, around);
                self.lambda = outer;
                return took_over;
            }
            Node::Modified(modifier @ (Modifier::LvalueReference | Modifier::RvalueReference), inner) => {
                return self.reference(id, modifier, inner, around);
            }
            Node::Modified(Modifier::Qualifier(word), inner)
                if qualifiers_of(around).any(|outer| outer == word) =>
            {
                return self.node(inner, around);
            }
            Node::Modified(modifier, inner) => return self.modified(modifier, inner, around),
            Node::Array { size, element } => return self.array(size, element, around).map(|()| true),
            Node::FunctionType { result, parameters, qualifiers } => {
                let layer = Layer::Function { parameters, qualifiers };
                let declarator = Declarator { layer, scope: self.scope, outer: around };
                if let Some(result) = result {
                    if self.node(result, Some(&declarator))? {
                        return Some(true);
                    }
                    self.write(" ");
                }
                return self.declarator(Some(&declarator)).map(|()| true);
            }
            Node::Function { name, signature } => {
                let declarator = Declarator { layer: Layer::Name(name), scope: self.scope, outer: None };
                if let Node::Template { arguments, .. } = self.graph.innermost(name) {
                    self.enter(arguments);
                }
                self.node(signature, Some(&declarator))?;
                self.scope = declarator.scope;
            }
        }
        Some(false)
    }

    fn joined(&mut self, members: &[Id], separator: &str, around: Around) -> Option<bool> {
        let mut took_over = false;
        for (index, &member) in members.iter().enumerate() {
            self.write(if index > 0 { separator } else { "" });
            took_over |= self.node(member, around.filter(|_| !took_over))?;
        }
        Some(took_over)
    }

    /// Empty packs at the end leave no commas; elsewhere they do.
    fn commas(&mut self, members: &[Id], around: Around) -> Option<bool> {
        let (mut took_over, mut end) = (false, self.text.len());
        for (index, &member) in members.iter().enumerate() {
            self.write(if index > 0 { ", " } else { "" });
            let start = self.text.len();
            took_over |= self.node(member, around.filter(|_| !took_over))?;
            if self.text.len() > start {
                end = self.text.len();
            }
        }
        self.text.truncate(end);
        Some(took_over)
    }

    fn operand(&mut self, inner: Id, around: Around) -> Option<bool> {
        let is_bare =
            matches!(self.graph.node(inner), Node::Identifier(_) | Node::Scoped(..) | Node::Primary(_));
        self.write(if is_bare { "" } else { "(" });
        let took_over = self.node(inner, around)?;
        self.write(if is_bare { "" } else { ")" });
        Some(took_over)
    }

    fn angle_brackets(&mut self, arguments: Id) -> Option<()> {
        self.write(if self.last == b'<' { " <" } else { "<" });
        self.alone(arguments)?;
        self.write(if self.last == b'>' { " >" } else { ">" });
        Some(())
    }

    /// The type of a conversion template refers to arguments that only follow it.
    fn conversion(&mut self, target: Id) -> Option<()> {
        self.write("operator ");
        let outer = self.scope;
        if let Some(arguments) = self.arguments {
            self.enter(arguments);
        }
        self.alone(target)?;
        self.scope = outer;
        Some(())
    }

    fn enter(&mut self, arguments: Id) {
        self.scopes.push((arguments, self.scope));
        self.scope = Some(self.scopes.len() as u32 - 1);
    }

    fn members_of(&self, id: Id) -> Option<&'g [Id]> {
        match self.graph.node(id) {
            Node::Commas(list) => Some(self.graph.members(list)),
            _ => None,
        }
    }

    /// The argument for a parameter, or the current member of it if it is a pack.
    fn argument(&self, index: u32) -> Option<Id> {
        let argument = *self.members_of(self.scopes[self.scope? as usize].0)?.get(index as usize)?;
        match self.members_of(argument).zip(self.pack_index) {
            Some((pack, index)) => pack.get(index).copied(),
            None => Some(argument),
        }
    }

    fn parameter(&mut self, index: u32, around: Around) -> Option<bool> {
        if let Some(declared) = self.lambda {
            match self.graph.members(declared).get(index as usize) {
                Some(&name) => self.alone(name)?,
                None => self.write(format!("auto:{}", index + 1)),
            }
            return Some(false);
        }
        let (argument, scope) = (self.argument(index)?, self.scope);
        self.scope = self.scopes[scope? as usize].1;
        let took_over = self.node(argument, around);
        self.scope = scope;
        took_over
    }

    fn expansion(&mut self, pattern: Id, around: Around) -> Option<bool> {
        let pack = if self.lambda.is_some() { None } else { self.find_pack(pattern)? };
        let Some(pack) = pack else {
            let took_over = self.operand(pattern, around);
            self.write("...");
            return took_over;
        };
        for index in 0..pack.len() {
            self.write(if index > 0 { ", " } else { "" });
            self.pack_index = Some(index);
            self.alone(pattern)?;
        }
        Some(false)
    }

    fn pack_size(&mut self, pattern: Id) -> Option<usize> {
        Some(self.find_pack(pattern)?.map_or(0, <[Id]>::len))
    }

    /// The first pack that `id` mentions outside any expansion of its own.
    fn find_pack(&mut self, id: Id) -> Option<Option<&'g [Id]>> {
        let parts: &[Id] = match self.graph.node(id) {
            Node::TemplateParameter(index) => {
                let arguments = self.members_of(self.scopes[self.scope? as usize].0)?;
                return Some(arguments.get(index as usize).and_then(|&argument| self.members_of(argument)));
            }
            Node::Identifier(_) | Node::Text(_) | Node::Number(_) | Node::Module(_) | Node::Structor(_) => {
                &[]
            }
            Node::Expansion(_) | Node::Lambda { .. } => &[],
            Node::Sequence(list) | Node::Commas(list) | Node::ArgumentCount(list) => self.graph.members(list),
            Node::Modified(Modifier::MemberOf(first), second)
            | Node::Modified(Modifier::Suffix(second), first)
            | Node::Scoped(first, second)
            | Node::Local(first, second)
            | Node::Template { name: first, arguments: second }
            | Node::Array { size: first, element: second }
            | Node::Function { name: first, signature: second }
            | Node::FunctionType { result: Some(first), parameters: second, .. } => &[first, second],
            Node::Primary(only)
            | Node::Operand(only)
            | Node::Conversion(only)
            | Node::PackSize(only)
            | Node::Fold(only)
            | Node::Modified(_, only)
            | Node::FunctionType { parameters: only, .. } => &[only],
        };
        self.descend()?;
        let mut pack = None;
        for &part in parts {
            pack = if pack.is_some() { break } else { self.find_pack(part)? };
        }
        self.depth -= 1;
        Some(pack)
    }

    /// A reference to a reference collapses, and is an rvalue reference only if both are.
    fn reference(&mut self, id: Id, modifier: Modifier, inner: Id, around: Around) -> Option<bool> {
        let (scope, mut target) = (self.scope, inner);
        if let (Node::TemplateParameter(index), None) = (self.graph.node(inner), self.lambda) {
            let is_within_itself = self.open[inner as usize] > 0 || self.open[id as usize] > 1;
            match self.first_scopes.iter().find(|(parameter, _)| *parameter == inner) {
                None => self.first_scopes.push((inner, scope)),
                Some(&(_, first)) if !is_within_itself => self.scope = first,
                Some(_) => {}
            }
            target = self.argument(index)?;
        }
        let took_over = match self.graph.node(target) {
            Node::Modified(Modifier::LvalueReference, inner) => {
                self.modified(Modifier::LvalueReference, inner, around)
            }
            Node::Modified(Modifier::RvalueReference, inner) => self.modified(modifier, inner, around),
            _ => self.modified(modifier, inner, around),
        };
        self.scope = scope;
        took_over
    }

    fn modified(&mut self, modifier: Modifier, inner: Id, around: Around) -> Option<bool> {
        let declarator = Declarator { layer: Layer::Modifier(modifier), scope: self.scope, outer: around };
        let took_over = self.node(inner, Some(&declarator))?;
        if !took_over {
            self.modifier(modifier)?;
        }
        Some(took_over)
    }

    fn modifier(&mut self, modifier: Modifier) -> Option<()> {
        match modifier {
            Modifier::Pointer => self.write("*"),
            Modifier::LvalueReference => self.write("&"),
            Modifier::RvalueReference => self.write("&&"),
            Modifier::Qualifier(word) => self.write(word),
            Modifier::Suffix(words) => self.alone(words)?,
            Modifier::MemberOf(class) => {
                self.write(if self.last == b'(' { "" } else { " " });
                self.alone(class)?;
                self.write("::*");
            }
        }
        Some(())
    }

    /// The qualifiers of an array are those of its elements.
    fn array(&mut self, size: Id, element: Id, around: Around) -> Option<()> {
        let words: Vec<&str> = qualifiers_of(around).collect();
        let declarator = Declarator {
            layer: Layer::Array { size },
            scope: self.scope,
            outer: layers(around).nth(words.len()),
        };
        if !self.qualified(element, &words, Some(&declarator))? {
            self.declarator(Some(&declarator))?;
        }
        Some(())
    }

    fn qualified(&mut self, element: Id, words: &[&'static str], around: Around) -> Option<bool> {
        let Some((word, inner)) = words.split_first() else { return self.node(element, around) };
        let declarator = Declarator {
            layer: Layer::Modifier(Modifier::Qualifier(word)),
            scope: self.scope,
            outer: around,
        };
        let took_over = self.qualified(element, inner, Some(&declarator))?;
        self.write(if took_over { "" } else { word });
        Some(took_over)
    }

    fn declarator(&mut self, around: Around) -> Option<()> {
        let Some(&Declarator { layer, scope, outer }) = around else { return Some(()) };
        self.descend()?;
        let own_scope = std::mem::replace(&mut self.scope, scope);
        match layer {
            Layer::Name(name) => self.alone(name)?,
            Layer::Modifier(modifier) => self.modifier(modifier).and_then(|()| self.declarator(outer))?,
            Layer::Array { size } => {
                let (before, after) = match outer.map(|outer| outer.layer) {
                    None => ("", " ["),
                    Some(Layer::Array { .. }) => ("", "["),
                    Some(_) => (" (", ") ["),
                };
                self.write(before);
                self.declarator(outer)?;
                self.write(after);
                self.alone(size)?;
                self.write("]");
            }
            Layer::Function { parameters, qualifiers } => {
                self.before_parameters(outer)?;
                self.write("(");
                self.alone(parameters)?;
                self.write(")");
                qualifiers.map_or(Some(()), |qualifiers| self.alone(qualifiers))?;
            }
        }
        self.scope = own_scope;
        self.depth -= 1;
        Some(())
    }

    fn before_parameters(&mut self, around: Around) -> Option<()> {
        let modifier = layers(around).find_map(|declarator| match declarator.layer {
            Layer::Modifier(modifier) => Some(modifier),
            _ => None,
        });
        let Some(modifier) = modifier else { return self.declarator(around) };
        let is_sign =
            matches!(modifier, Modifier::Pointer | Modifier::LvalueReference | Modifier::RvalueReference);
        self.write(if self.last == b' ' || is_sign && matches!(self.last, b'(' | b'*') { "(" } else { " (" });
        self.declarator(around)?;
        self.write(")");
        Some(())
    }
}
