//! The texts of a tree's frames, each made once.

use ferf_profile::{CallTree, Function, printable};
use ferf_stacks::Numbered;
use foldhash::HashMap;

/// The numbers of a frame's texts.
#[derive(Clone, Copy)]
pub(crate) struct FrameTexts {
    pub label: u32,
    /// That of its line, if it has one.
    pub file: Option<u32>,
}

pub(crate) struct Texts {
    pub all: Numbered<String>,
    /// By the number of the tree's function.
    pub of_frames: Vec<FrameTexts>,
}

impl Texts {
    pub fn of(tree: &CallTree) -> Texts {
        let mut all = Numbered::default();
        let mut files = HashMap::default();
        let mut of_frames = Vec::with_capacity(tree.functions.len());
        // The places in one function follow one another.
        for places in tree.functions.chunk_by(Function::is_same_but_for_place) {
            let label = all.number(places[0].label());
            for place in places {
                let file = place.line().map(|(file, _)| {
                    *files.entry(file).or_insert_with(|| all.number(printable(file).into_owned()))
                });
                of_frames.push(FrameTexts { label, file });
            }
        }
        Texts { all, of_frames }
    }
}
