//! Call stacks as Perfetto interns them: each name, frame and stack is written once, with the event that first has it.

use ferf_profile::printable;
use ferf_session::stack::{FunctionId, FunctionKind, Stack, Tables};
use ferf_stacks::Numbered;
use foldhash::HashMap;

use crate::proto::perfetto::{Callstack, Frame, InternedData, InternedString, Mapping};

/// What an event says of its stack. Ids count from 1.
#[derive(Clone, Copy)]
pub(super) struct StackIds {
    pub callstack: u32,
    /// That of the name of its innermost function, among the names of events.
    pub name: u32,
}

pub(super) struct Stacks<'a> {
    tables: &'a Tables,
    known: HashMap<Stack, Option<StackIds>>,
    frame_of_function: HashMap<FunctionId, u32>,
    /// The ids of frames, outermost first.
    callstacks: HashMap<Box<[u32]>, u32>,
    /// The ids of a name and a mapping.
    frames: Numbered<(u32, u32)>,
    function_names: Numbered<String>,
    /// Each is the id of a function's name.
    event_names: Numbered<u32>,
    /// A mapping has the id of its path.
    mappings: Numbered<String>,
    /// What the next packet must define.
    pub new: InternedData,
    /// Scratch space.
    functions: Vec<FunctionId>,
    frame_ids: Vec<u32>,
}

/// The id of `value`, and whether it is new.
fn id_in<T: Clone + Eq + std::hash::Hash>(known: &mut Numbered<T>, value: T) -> (u32, bool) {
    let count = known.len();
    (known.number(value) + 1, known.len() > count)
}

impl<'a> Stacks<'a> {
    pub fn new(tables: &'a Tables) -> Stacks<'a> {
        Stacks {
            tables,
            known: HashMap::default(),
            frame_of_function: HashMap::default(),
            callstacks: HashMap::default(),
            frames: Numbered::default(),
            function_names: Numbered::default(),
            event_names: Numbered::default(),
            mappings: Numbered::default(),
            new: InternedData::default(),
            functions: Vec::new(),
            frame_ids: Vec::new(),
        }
    }

    /// `None` if the stack has no frame.
    #[inline]
    pub fn ids(&mut self, stack: Stack) -> Option<StackIds> {
        if let Some(&ids) = self.known.get(&stack) {
            return ids;
        }
        let ids = self.add(stack);
        self.known.insert(stack, ids);
        ids
    }

    fn add(&mut self, stack: Stack) -> Option<StackIds> {
        let tables = self.tables;
        let functions = stack.sites(tables).flat_map(|site| tables.site(site).functions.iter());
        // A wait is a slice of its own, and no frame.
        let is_frame = |&function: &FunctionId| !matches!(tables.function(function).kind, FunctionKind::Wait);
        self.functions.extend(functions.map(|frame| frame.function).filter(is_frame));
        self.frame_ids.clear();
        while let Some(function) = self.functions.pop() {
            let frame =
                self.frame_of_function.get(&function).copied().unwrap_or_else(|| self.add_frame(function));
            self.frame_ids.push(frame);
        }
        let (innermost, _) = self.frames[*self.frame_ids.last()? as usize - 1];
        let (name, is_new) = id_in(&mut self.event_names, innermost);
        if is_new {
            let text = self.function_names[innermost as usize - 1].clone();
            self.new.event_names.push(InternedString { iid: name.into(), text });
        }
        let callstack = self.callstacks.get(&self.frame_ids[..]).copied().unwrap_or_else(|| {
            let iid = self.callstacks.len() as u32 + 1;
            self.callstacks.insert(self.frame_ids[..].into(), iid);
            self.new.callstacks.push(Callstack { iid, frame_ids: self.frame_ids.clone() });
            iid
        });
        Some(StackIds { callstack, name })
    }

    fn add_frame(&mut self, function: FunctionId) -> u32 {
        let tables = self.tables;
        let text = printable(&tables.label(function)).into_owned();
        let (function_name_id, is_new) = id_in(&mut self.function_names, text.clone());
        if is_new {
            self.new.function_names.push(InternedString { iid: function_name_id.into(), text });
        }
        let binary =
            tables.function(function).binary.map(|binary| tables.text(tables.binary(binary).shown_name));
        let text = printable(binary.unwrap_or(b"[unknown]")).into_owned();
        let (mapping_id, is_new) = id_in(&mut self.mappings, text.clone());
        if is_new {
            self.new.mapping_paths.push(InternedString { iid: mapping_id.into(), text });
            self.new.mappings.push(Mapping { iid: mapping_id, path_string_ids: mapping_id });
        }
        let (iid, is_new) = id_in(&mut self.frames, (function_name_id, mapping_id));
        if is_new {
            self.new.frames.push(Frame { iid, function_name_id, mapping_id });
        }
        self.frame_of_function.insert(function, iid);
        iid
    }
}
