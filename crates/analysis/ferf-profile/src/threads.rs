//! The one history of threads' lives and names.

use std::sync::Arc;

use ferf_data::sideband::Body;
use ferf_data::{Error, is_same_name, kind, misc};
use ferf_session::Item;
use ferf_session::stack::{Tables, TextId};
use foldhash::HashMap;

const NAME_SLOTS: usize = 1024;

/// A record that starts or names a thread.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    /// Nanoseconds; 0 for what was so before the recording began.
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    /// The thread's name from then on. Without one it is `:TID`.
    pub name: TextId,
    pub kind: ChangeKind,
}

#[derive(Debug, Clone, Copy)]
pub enum ChangeKind {
    Fork { parent_pid: i32, parent_tid: i32 },
    Rename { is_exec: bool },
}

/// The changes of one tid. One that is used again is another thread, with a life of its own.
#[derive(Clone, Default)]
struct Lives {
    /// Indexes into all changes.
    changes: Vec<usize>,
    /// Indexes into `changes`: where each life but the first starts.
    later_starts: Vec<usize>,
    /// The first change that gave a real name.
    first_naming: Option<usize>,
}

#[derive(Clone)]
pub struct ThreadHistory {
    tables: Arc<Tables>,
    changes: Vec<Change>,
    by_tid: HashMap<i32, Lives>,
}

impl ThreadHistory {
    pub(crate) fn new(tables: Arc<Tables>) -> ThreadHistory {
        ThreadHistory { tables, changes: Vec::new(), by_tid: HashMap::default() }
    }

    /// Must see the records that start or name threads, in order.
    pub(crate) fn watch(&mut self, item: &Item) -> Result<(), Error> {
        let kind = match item.sideband()? {
            Body::Fork(task) => ChangeKind::Fork { parent_pid: task.parent_pid, parent_tid: task.parent_tid },
            _ if item.record.kind == kind::COMM => {
                ChangeKind::Rename { is_exec: item.record.misc & misc::COMM_EXEC != 0 }
            }
            _ => return Ok(()),
        };
        let task = &item.task;
        let lives = self.by_tid.entry(task.tid).or_default();
        if matches!(kind, ChangeKind::Fork { .. }) && !lives.changes.is_empty() {
            lives.later_starts.push(lives.changes.len());
        }
        if !task.comm.starts_with(b":") {
            lives.first_naming.get_or_insert(self.changes.len());
        }
        lives.changes.push(self.changes.len());
        let time = item.stamp()?.time;
        let time = if time == u64::MAX { 0 } else { time };
        let name = self.tables.intern_text(task.comm);
        self.changes.push(Change { time, pid: task.pid, tid: task.tid, name, kind });
        Ok(())
    }

    /// In the order of the recording.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The name that a thread had at `time`, and when it next changed.
    pub fn name_at(&self, tid: i32, time: u64) -> (TextId, u64) {
        let own = self.by_tid.get(&tid).map_or(&[][..], |lives| &lives.changes);
        let (earlier, later) = own.split_at(own.partition_point(|&change| self.changes[change].time <= time));
        let name = match earlier.last() {
            Some(&change) => self.changes[change].name,
            None => self.tables.intern_text(format!(":{tid}").as_bytes()),
        };
        (name, later.first().map_or(u64::MAX, |&change| self.changes[change].time))
    }

    /// The last name of the thread that had `tid` at `time`.
    pub fn last_name(&self, tid: i32, time: u64) -> Option<&[u8]> {
        let Lives { changes, later_starts, .. } = self.by_tid.get(&tid)?;
        let next_life = later_starts.partition_point(|&start| self.changes[changes[start]].time <= time);
        let end = later_starts.get(next_life).map_or(changes.len(), |&start| start);
        Some(self.tables.text(self.changes[changes[end - 1]].name))
    }

    /// The name that a thread got only after it was sampled, at `time`, if `name` is the `:TID` of one without.
    #[inline]
    pub fn late_name(&self, name: TextId, tid: i32, time: u64) -> Option<TextId> {
        if self.tables.text(name).strip_prefix(b":")? != tid.to_string().as_bytes() {
            return None;
        }
        let naming = self.changes[self.by_tid.get(&tid)?.first_naming?];
        (time <= naming.time || time == u64::MAX).then_some(naming.name)
    }
}

/// One reader's memory of the latest name of each of many threads, which spares it the lock of the tables. Threads
/// that share a slot only cost each other time.
pub struct NameCache<'a> {
    tables: &'a Tables,
    latest: Box<[(&'a [u8], TextId); NAME_SLOTS]>,
}

impl<'a> NameCache<'a> {
    pub fn new(tables: &'a Tables) -> NameCache<'a> {
        let any = TextId::default();
        NameCache { tables, latest: Box::new([(tables.text(any), any); NAME_SLOTS]) }
    }

    #[inline(always)]
    pub fn intern(&mut self, tid: i32, name: &[u8]) -> TextId {
        let (text, id) = &mut self.latest[tid as usize % NAME_SLOTS];
        if !is_same_name(text, name) {
            *id = self.tables.intern_text(name);
            *text = self.tables.text(*id);
        }
        *id
    }
}
