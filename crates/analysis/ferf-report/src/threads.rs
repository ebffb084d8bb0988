//! The names that threads had in the end.

use ferf_data::sideband::Body;
use ferf_data::{Error, kind};
use ferf_session::Item;
use foldhash::HashMap;

/// One thread. A tid that is used again is another thread.
struct Life {
    /// Nanoseconds.
    since: u64,
    name: Box<[u8]>,
}

#[derive(Default)]
pub(crate) struct Threads {
    by_tid: HashMap<i32, Vec<Life>>,
    /// The first name of each tid, and when a record gave it. Until then its samples go by `:TID`.
    first_names: HashMap<i32, (u64, Box<[u8]>)>,
}

impl Threads {
    /// Must see the records that start or name threads, in order.
    pub fn watch(&mut self, item: &Item) -> Result<(), Error> {
        if !matches!(item.record.kind, kind::COMM | kind::FORK) {
            return Ok(());
        }
        let (task, time) =
            (&item.task, Some(item.stamp()?.time).filter(|&time| time != u64::MAX).unwrap_or(0));
        let lives = self.by_tid.entry(task.tid).or_default();
        match lives.last_mut() {
            Some(life) if !matches!(item.sideband()?, Body::Fork(_)) => life.name = task.comm.into(),
            _ => lives.push(Life { since: time, name: task.comm.into() }),
        }
        if !task.comm.starts_with(b":") {
            self.first_names.entry(task.tid).or_insert_with(|| (time, task.comm.into()));
        }
        Ok(())
    }

    /// The last name of the thread that had `tid` at `time`.
    pub fn last_name(&self, tid: i32, time: u64) -> Option<&[u8]> {
        let lives = self.by_tid.get(&tid)?;
        Some(&lives[lives.partition_point(|life| life.since <= time).saturating_sub(1)].name)
    }

    /// The name that a thread got only after it was sampled, at `time`, under the name `placeholder`.
    pub fn late_name(&self, placeholder: &[u8], tid: i32, time: u64) -> Option<&[u8]> {
        let is_placeholder = placeholder.starts_with(b":") && *placeholder == *format!(":{tid}").as_bytes();
        let (named_at, name) = self.first_names.get(&tid).filter(|_| is_placeholder)?;
        (time <= *named_at || time == u64::MAX).then_some(name)
    }
}
