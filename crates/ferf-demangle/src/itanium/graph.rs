//! A parsed name. Substitutions share nodes, so it is a graph rather than a tree.

pub(super) type Id = u32;

/// A run of [`Graph::members`].
#[derive(Clone, Copy)]
pub(super) struct List {
    start: u32,
    length: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Modifier {
    Pointer,
    LvalueReference,
    RvalueReference,
    /// ` const`, ` volatile` or ` restrict`.
    Qualifier(&'static str),
    /// Other words that follow a type.
    Suffix(Id),
    /// A pointer to a member of this class.
    MemberOf(Id),
}

#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    Identifier(&'a [u8]),
    Text(&'a [u8]),
    Number(u32),
    /// Its members one after another.
    Sequence(List),
    /// Its members with commas between them; also an argument pack.
    Commas(List),
    /// Needs no parentheses as an operand.
    Primary(Id),
    /// In parentheses, unless it is a name or primary.
    Operand(Id),
    Scoped(Id, Id),
    /// Something declared inside a function.
    Local(Id, Id),
    /// A constructor or destructor, which has no result type even if it is a template.
    Structor(Id),
    /// The C++20 module that a name is attached to.
    Module(Id),
    /// `operator T`
    Conversion(Id),
    Template {
        name: Id,
        arguments: Id,
    },
    TemplateParameter(u32),
    Expansion(Id),
    /// `sizeof...` of a pack.
    PackSize(Id),
    /// `sizeof...` of a list of arguments that may hold expansions.
    ArgumentCount(List),
    /// A fold expression, in which a pack stands for all its members.
    Fold(Id),
    /// `declared` holds the names of the parameters of its own template head.
    Lambda {
        declared: List,
        text: Id,
    },
    Modified(Modifier, Id),
    Array {
        size: Id,
        element: Id,
    },
    FunctionType {
        result: Option<Id>,
        parameters: Id,
        qualifiers: Option<Id>,
    },
    Function {
        name: Id,
        signature: Id,
    },
}

pub(super) struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    members: Vec<Id>,
}

impl<'a> Graph<'a> {
    pub fn with_capacity(capacity: usize) -> Graph<'a> {
        Graph { nodes: Vec::with_capacity(capacity), members: Vec::with_capacity(capacity) }
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() as Id - 1
    }

    pub fn node(&self, id: Id) -> Node<'a> {
        self.nodes[id as usize]
    }

    pub fn list(&mut self, members: &[Id]) -> List {
        let list = List { start: self.members.len() as u32, length: members.len() as u32 };
        self.members.extend_from_slice(members);
        list
    }

    pub fn members(&self, list: List) -> &[Id] {
        &self.members[list.start as usize..][..list.length as usize]
    }

    /// What a function's name ends in, once the functions that enclose it are left out.
    pub fn innermost(&self, mut name: Id) -> Node<'a> {
        while let Node::Local(_, entity) = self.node(name) {
            name = entity;
        }
        self.node(name)
    }
}
