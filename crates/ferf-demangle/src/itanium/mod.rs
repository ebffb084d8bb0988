//! C++ names in the Itanium ABI's mangling (section 5.1), spelled as GCC 14's `__cxa_demangle` does.
//!
//! The parser builds a graph in which most of the grammar is already plain text. What is left for
//! the printer depends on where a node is used: template parameters, packs and declarators.

mod expressions;
mod graph;
mod names;
mod operators;
mod parser;
mod printer;
mod types;

use parser::{Parser, ScopeSyntax};

/// GCC's library gives up on longer names, so perf prints those mangled.
const LONGEST_SYMBOL: usize = 1024;

pub(crate) fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    if symbol.len() > LONGEST_SYMBOL || !(symbol.starts_with(b"_Z") || symbol.starts_with(b"_GLOBAL_")) {
        return None;
    }
    let mut parser = Parser::new(symbol, ScopeSyntax::Current);
    let mut root = parser.symbol();
    if root.is_none() && parser.met_ambiguous_scope {
        parser = Parser::new(symbol, ScopeSyntax::Old);
        root = parser.symbol();
    }
    printer::print(&parser.graph, root?)
}
