//! Cost by call path, by function, and by caller and callee.
//!
//! A function is all the symbols of one name in one binary, wherever they were inlined, and goes by the id
//! of the first. A sample counts once towards a total however often its stack holds the function or call.

use ferf_profile::Cost;
use foldhash::HashMap;

use super::schema::Relation;
use crate::{Row, Value};

const ROOT: usize = 1;

/// A cost, and the last stack that added to it.
#[derive(Clone, Copy, Default)]
struct Total {
    cost: Cost,
    stack: usize,
}

impl Total {
    fn add_once(&mut self, stack: usize, cost: Cost) {
        if std::mem::replace(&mut self.stack, stack) != stack {
            self.cost += cost;
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Path {
    parent: usize,
    function: usize,
    /// Indexes `Costs::calls`. It means nothing right under the root.
    call: usize,
}

#[derive(Default)]
pub struct Costs {
    by_name: HashMap<(u64, Vec<u8>), usize>,
    /// By symbol id.
    functions: Vec<usize>,
    /// By call path id.
    paths: Vec<Path>,
    calls: Vec<(usize, usize)>,
    call_indexes: HashMap<(usize, usize), usize>,
    /// By event, call path, and for a sample without a call path, symbol.
    leaves: HashMap<(u64, usize, usize), Cost>,
}

impl Costs {
    pub fn new() -> Costs {
        Costs { functions: vec![0], paths: vec![Path::default()], ..Costs::default() }
    }

    #[inline]
    pub fn note(&mut self, row: &Row) {
        match row {
            Row::Sample(sample) => {
                let symbol = if sample.call_path_id == 0 { sample.symbol_id as usize } else { 0 };
                let leaf = (sample.event_id, sample.call_path_id as usize, symbol);
                *self.leaves.entry(leaf).or_default() += Cost { count: 1, weight: sample.period };
            }
            Row::Symbol(symbol) => {
                let first =
                    self.by_name.entry((symbol.dso_id, symbol.name.to_vec())).or_insert(symbol.id as usize);
                self.functions.push(*first);
            }
            Row::CallPath(path) => {
                let (parent, function) = (path.parent_id as usize, self.functions[path.symbol_id as usize]);
                let call = *self
                    .call_indexes
                    .entry((self.paths[parent].function, function))
                    .or_insert_with_key(|&call| {
                        self.calls.push(call);
                        self.calls.len() - 1
                    });
                self.paths.push(Path { parent, function, call });
            }
            _ => {}
        }
    }

    /// Gives the rows of the three tables.
    pub fn rows<E>(self, mut put: impl FnMut(Relation, &[Value]) -> Result<(), E>) -> Result<(), E> {
        let number = |number: u64| Value::Integer(i64::try_from(number).unwrap_or(i64::MAX));
        let id = |id: usize| number(id as u64);
        let mut leaves = Vec::from_iter(self.leaves);
        leaves.sort_unstable_by_key(|leaf| leaf.0);
        for leaves in leaves.chunk_by(|one, other| one.0.0 == other.0.0) {
            let event = number(leaves[0].0.0);
            let mut functions = vec![(Cost::default(), Total::default()); self.functions.len()];
            let mut calls = vec![Total::default(); self.calls.len()];
            for (&((_, mut path, symbol), cost), stack) in leaves.iter().zip(1..) {
                if path != 0 {
                    put(Relation::PathCosts, &[event, id(path), number(cost.count), number(cost.weight)])?;
                }
                let (own, total) = &mut functions
                    [if path == 0 { self.functions[symbol] } else { self.paths[path].function }];
                *own += cost;
                total.add_once(stack, cost);
                while path > ROOT {
                    let Path { parent, function, call } = self.paths[path];
                    functions[function].1.add_once(stack, cost);
                    if parent != ROOT {
                        calls[call].add_once(stack, cost);
                    }
                    path = parent;
                }
            }
            for (function, (own, total)) in
                functions.iter().enumerate().filter(|(_, costs)| costs.1.stack != 0)
            {
                let [a, b, c, d] = [own.count, own.weight, total.cost.count, total.cost.weight].map(number);
                put(Relation::FunctionCosts, &[event, id(function), a, b, c, d])?;
            }
            for (&(caller, callee), Total { cost, .. }) in
                self.calls.iter().zip(calls).filter(|call| call.1.stack != 0)
            {
                put(
                    Relation::FunctionCalls,
                    &[event, id(caller), id(callee), number(cost.count), number(cost.weight)],
                )?;
            }
        }
        Ok(())
    }
}
