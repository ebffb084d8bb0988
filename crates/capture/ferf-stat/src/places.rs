//! The cores, sockets or threads by which counts are added up.

use std::path::PathBuf;

use crate::count::Reading;
use ferf_events::files::numbered;
use foldhash::HashMap;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Whole,
    Cpu,
    Core,
    Cluster,
    Die,
    Socket,
    Node,
    /// By its level; `None` is the last.
    Cache(Option<i32>),
    Thread,
}

impl Grouping {
    /// The column's name, and its width in text.
    pub fn column(self) -> (&'static str, usize) {
        match self {
            Grouping::Whole => ("", 0),
            Grouping::Cpu => ("cpu", 6),
            Grouping::Core => ("core", 18),
            Grouping::Cluster => ("cluster", 20),
            Grouping::Die => ("die", 12),
            Grouping::Socket => ("socket", 6),
            Grouping::Node => ("node", 6),
            Grouping::Cache(_) => ("cache", 22),
            Grouping::Thread => ("thread", 24),
        }
    }

    /// Whether a place has several CPUs, so that its lines say how many counters they add up.
    pub fn joins_cpus(self) -> bool {
        !matches!(self, Grouping::Whole | Grouping::Cpu | Grouping::Thread)
    }
}

/// One CPU, core, socket, thread or the like.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// From the largest part of the machine to the smallest.
    pub ids: Vec<i32>,
    /// Such as `S0-D0-C3` or `bash-123`.
    pub label: String,
}

/// Remembers each CPU's or thread's place, since a thread's name goes when it does.
pub struct Places {
    grouping: Grouping,
    known: HashMap<i32, Place>,
}

impl Places {
    pub fn new(grouping: Grouping) -> Places {
        Places { grouping, known: HashMap::default() }
    }

    /// Notes the names of these threads, and of their processes' others, while they are there to be read.
    pub fn meet_threads(&mut self, ids: impl Iterator<Item = i32>) {
        for tid in ids.flat_map(|id| numbered(format!("/proc/{id}/task"), "")) {
            self.of(&Reading { tid, ..Reading::default() });
        }
    }

    /// A count that belongs to no one CPU or thread, such as `duration_time`, goes to number 0.
    pub fn of(&mut self, reading: &Reading) -> &Place {
        let grouping = self.grouping;
        let id = if grouping == Grouping::Thread { reading.tid } else { reading.cpu }.max(0);
        self.known.entry(id).or_insert_with(|| find(grouping, id))
    }
}

/// `id` is a thread for [`Grouping::Thread`], and otherwise a CPU.
fn find(grouping: Grouping, id: i32) -> Place {
    let sysfs = PathBuf::from(std::env::var_os("SYSFS_PATH").unwrap_or("/sys".into()));
    let folder = sysfs.join(format!("devices/system/cpu/cpu{id}"));
    let number = |file: &str| -> Option<i32> {
        // Of a list of CPUs, this is the first.
        let text = std::fs::read_to_string(folder.join(file)).ok()?;
        text.trim().split([',', '-']).next()?.parse().ok()
    };
    let topology = |name: &str| number(&format!("topology/{name}_id")).unwrap_or(0);
    let in_die = |rest: &[(&'static str, i32)]| {
        [&[("S", topology("physical_package")), ("D", topology("die"))], rest].concat()
    };
    let parts = match grouping {
        Grouping::Whole => Vec::new(),
        Grouping::Cpu => vec![("CPU", id)],
        Grouping::Core => in_die(&[("C", topology("core"))]),
        Grouping::Cluster => in_die(&[("CLS", topology("cluster"))]),
        Grouping::Die => in_die(&[]),
        Grouping::Socket => vec![("S", topology("physical_package"))],
        Grouping::Node => vec![("N", numbered(&folder, "node").first().copied().unwrap_or(0))],
        Grouping::Cache(wanted) => {
            let describe = |index| {
                let first_cpu = number(&format!("cache/index{index}/shared_cpu_list"))?;
                Some((number(&format!("cache/index{index}/level"))?, first_cpu))
            };
            let caches = numbered(folder.join("cache"), "index").into_iter().filter_map(describe);
            let cache = caches.filter(|cache| wanted.is_none_or(|level| level == cache.0)).max();
            let (level, first_cpu) = cache.unwrap_or((wanted.unwrap_or(0), -1));
            in_die(&[("L", level), ("ID", first_cpu)])
        }
        Grouping::Thread => {
            let name = std::fs::read(format!("/proc/{id}/comm")).unwrap_or("unknown".into());
            return Place {
                ids: vec![id],
                label: format!("{}-{id}", String::from_utf8_lossy(name.trim_ascii_end())),
            };
        }
    };
    let label = Vec::from_iter(parts.iter().map(|(letters, id)| format!("{letters}{id}"))).join("-");
    Place { ids: parts.iter().map(|part| part.1).collect(), label }
}
