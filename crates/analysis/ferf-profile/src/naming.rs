//! From the sites that a view has met to functions, numbered in the order of their names.
//!
//! A profile with offsets has ten places for each function. So names are compared once, and places as numbers.

use std::sync::Arc;

use ferf_data::CpuMode;
use ferf_session::sort_in_parallel;
use ferf_session::stack::{BinaryId, FunctionId, FunctionKind, Line, SiteId, Tables, TextId};
use ferf_stacks::{Numbered, without_jitdump_index};
use foldhash::HashMap;

use crate::function::Place;
use crate::{Binary, Function, Kind};

/// A [`Function`] without its place, by its ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    kind: Kind,
    name: Option<TextId>,
    binary: Option<BinaryId>,
}

/// One function at one site, or the frame of a thread's name.
struct Frame {
    /// The number of its [`Identity`].
    identity: u32,
    /// Into the binary, or 0.
    offset: u64,
    line: Option<Line>,
}

/// Collects the sites and the threads' names of a view.
pub struct Namer<'a> {
    tables: &'a Tables,
    /// By [`SiteId`].
    is_used: Vec<bool>,
    threads: Numbered<TextId>,
}

/// The functions of what a [`Namer`] was given.
pub struct Names {
    /// Sorted, and each once.
    pub functions: Vec<Function>,
    /// Indexes into those: the frames of each site in turn, and then those of the threads.
    frames: Vec<u32>,
    /// By [`SiteId`]: where its frames start. One more says where the last site's end.
    starts: Vec<u32>,
    threads: HashMap<TextId, u32>,
}

impl Names {
    /// The numbers of a site's functions, outermost first.
    #[inline]
    pub fn site(&self, id: SiteId) -> &[u32] {
        &self.frames[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }

    /// The number of the frame that stands for the threads of this name.
    pub fn thread(&self, name: TextId) -> u32 {
        self.threads[&name]
    }
}

impl<'a> Namer<'a> {
    pub fn new(tables: &'a Tables) -> Namer<'a> {
        Namer { tables, is_used: vec![false; tables.site_count()], threads: Numbered::default() }
    }

    #[inline]
    pub fn add_site(&mut self, id: SiteId) {
        self.is_used[id.index()] = true;
    }

    pub fn add_thread(&mut self, name: TextId) {
        self.threads.number(name);
    }

    /// It uses up to `jobs` threads.
    pub fn finish(self, jobs: usize) -> Names {
        let mut identities = Numbered::default();
        let (mut frames, starts) = self.frames_of_sites(&mut identities);
        for &name in self.threads.iter() {
            let identity = identities.number(Identity { kind: Kind::Thread, name: Some(name), binary: None });
            frames.push(Frame { identity, offset: 0, line: None });
        }
        let (unplaced, rank_of_identity) = ranked(self.named(&identities), jobs);

        let mut files = Numbered::default();
        let file_of_frame =
            Vec::from_iter(frames.iter().map(|frame| frame.line.map(|line| files.number(line.file))));
        let (files, rank_of_file) =
            ranked(files.iter().map(|&file| Arc::<[u8]>::from(self.tables.text(file))).collect(), jobs);

        let key = |(frame, file): (&Frame, Option<u32>)| {
            let line = file.zip(frame.line).map(|(file, line)| (rank_of_file[file as usize], line.number));
            (rank_of_identity[frame.identity as usize], frame.offset, line)
        };
        let (keys, frames) = ranked(frames.iter().zip(file_of_frame).map(key).collect(), jobs);
        let function = |(rank, offset, line): (u32, u64, Option<(u32, u32)>)| {
            let line = line.map(|(file, number)| (files[file as usize].clone(), number));
            Function { place: Place { offset, line }, ..unplaced[rank as usize].clone() }
        };
        let of_threads = &frames[frames.len() - self.threads.len()..];
        let threads = self.threads.iter().copied().zip(of_threads.iter().copied()).collect();
        Names { functions: keys.into_iter().map(function).collect(), frames, starts, threads }
    }

    /// Also returns [`Names::starts`]. Sites are read in the order in which they lie in memory.
    fn frames_of_sites(&self, identities: &mut Numbered<Identity>) -> (Vec<Frame>, Vec<u32>) {
        let tables = self.tables;
        let mut identity_of = HashMap::<(FunctionId, bool), u32>::default();
        let mut frames = Vec::new();
        let mut starts = vec![0];
        for (id, &is_used) in (0..).map(SiteId).zip(&self.is_used) {
            if is_used {
                let site = tables.site(id);
                let offset = tables.shareable_offset(site).unwrap_or(0);
                let is_kernel = site.mode == CpuMode::Kernel;
                for at_site in site.functions.iter().rev() {
                    let identity = *identity_of
                        .entry((at_site.function, is_kernel))
                        .or_insert_with(|| identities.number(identity(tables, at_site.function, is_kernel)));
                    frames.push(Frame {
                        identity,
                        offset,
                        line: at_site.line.filter(|line| line.number != 0),
                    });
                }
            }
            starts.push(frames.len() as u32);
        }
        (frames, starts)
    }

    /// Several identities may give equal functions.
    fn named(&self, identities: &[Identity]) -> Vec<Function> {
        let tables = self.tables;
        let mut used = Numbered::default();
        identities.iter().filter_map(|identity| identity.binary).for_each(|binary| _ = used.number(binary));
        let path = |id: BinaryId| without_jitdump_index(&tables.binary(id).name);
        let mut by_path = HashMap::<_, Arc<Binary>>::default();
        for &id in used.iter() {
            let binary = tables.binary(id);
            if by_path.get(&path(id)).is_none_or(|known| binary.build_id() < &known.build_id[..]) {
                let short_name = tables.text(binary.shown_name).to_vec();
                let described =
                    Binary { path: path(id).to_vec(), short_name, build_id: binary.build_id().to_vec() };
                by_path.insert(path(id), Arc::new(described));
            }
        }
        let binaries = HashMap::from_iter(used.iter().map(|&id| (id, &by_path[&path(id)])));
        let named = |identity: &Identity| Function {
            kind: identity.kind,
            name: identity.name.map(|name| tables.text(name).into()),
            binary: identity.binary.map(|id| binaries[&id].clone()),
            place: Place::default(),
        };
        identities.iter().map(named).collect()
    }
}

fn identity(tables: &Tables, id: FunctionId, is_kernel: bool) -> Identity {
    let function = tables.function(id);
    let kind = match (function.kind, is_kernel) {
        (FunctionKind::Symbol | FunctionKind::Unnamed, false) => Kind::User,
        (FunctionKind::Symbol | FunctionKind::Unnamed, true) => Kind::Kernel,
        (FunctionKind::Inlined, false) => Kind::InlinedUser,
        (FunctionKind::Inlined, true) => Kind::InlinedKernel,
        (FunctionKind::Unmapped | FunctionKind::Label, _) => Kind::Unmapped,
        (FunctionKind::Cut, _) => Kind::Cut,
        (FunctionKind::Wait, _) => Kind::Wait,
    };
    Identity { kind, name: tables.shown_name(id), binary: function.binary }
}

/// The distinct values in order, and for each of `values` its index among those.
fn ranked<T: Ord + Send>(values: Vec<T>, jobs: usize) -> (Vec<T>, Vec<u32>) {
    let mut ranks = vec![0; values.len()];
    let mut sorted = Vec::from_iter(values.into_iter().zip(0u32..));
    sort_in_parallel(&mut sorted, jobs, &|(one, _), (other, _)| one.cmp(other));
    let mut distinct = Vec::new();
    for (value, index) in sorted {
        if distinct.last() != Some(&value) {
            distinct.push(value);
        }
        ranks[index as usize] = distinct.len() as u32 - 1;
    }
    (distinct, ranks)
}
