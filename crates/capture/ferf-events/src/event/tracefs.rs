//! The kernel's tracepoints.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ferf_tracepoint::TracingDataBuilder;

use super::{Event, matches};
use crate::error::{Doing, Result};
use crate::files::{self, number};
use crate::{Error, sys};

pub(super) struct Tracefs {
    root: PathBuf,
}

impl Tracefs {
    /// Mounts it if need be and if allowed, as perf does.
    pub fn find(sysfs: &Path) -> Result<Tracefs> {
        Tracefs::mounted(sysfs).or_else(|error| match sys::mount_tracefs(&sysfs.join("kernel/tracing")) {
            Ok(()) => Tracefs::mounted(sysfs),
            Err(_) => Err(error),
        })
    }

    fn mounted(sysfs: &Path) -> Result<Tracefs> {
        let mounted =
            files::mounts().into_iter().filter(|mount| mount.kind == "tracefs").map(|mount| mount.path);
        let usual = ["kernel/tracing", "kernel/debug/tracing"].map(|path| sysfs.join(path));
        let mut denied = None;
        for root in usual.into_iter().chain(mounted) {
            match fs::read_dir(root.join("events")) {
                Ok(_) => return Ok(Tracefs { root }),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    _ = denied.get_or_insert(root)
                }
                Err(_) => {}
            }
        }
        // Under such a filter, tracepoints that could be read still could not be opened.
        if let Some(why) = crate::kernel::refusal_by_filter() {
            return Err(Error::new(format_args!("cannot use tracepoints: {why}")));
        }
        Err(Error::new(match denied {
            Some(root) => format!(
                "no permission to read the tracepoints in {0}; run as root, or `sudo mount -o remount,mode=755 {0}`",
                root.display()
            ),
            None => {
                "tracefs is not mounted; run `sudo mount -t tracefs nodev /sys/kernel/tracing`".to_owned()
            }
        }))
    }

    /// The system and name of each tracepoint that fits the patterns, in the kernel's order.
    pub fn matching(&self, system: &str, name: &str) -> Vec<(String, String)> {
        let folders = |path: PathBuf, pattern: &str| -> Vec<String> {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders
                .filter_map(|entry| entry.file_name().into_string().ok())
                .filter(|name| matches(pattern, name))
                .collect()
        };
        let events = self.root.join("events");
        let of_system = |system: String| {
            folders(events.join(&system), name).into_iter().map(move |name| (system.clone(), name))
        };
        let all = folders(events.clone(), system).into_iter().flat_map(of_system);
        // The tracer's own events mostly have no id, and so cannot be opened.
        all.filter(|point| point.0 != "ftrace" || self.id(point).is_ok()).collect()
    }

    fn file(&self, (system, name): &(String, String), file: &str) -> PathBuf {
        self.root.join("events").join(system).join(name).join(file)
    }

    pub fn id(&self, tracepoint: &(String, String)) -> Result<u64> {
        let path = self.file(tracepoint, "id");
        number(&path).ok_or_else(|| Error::new(format_args!("cannot read {}; run as root", path.display())))
    }

    /// The formats of the tracepoints among `events`, and what printing them takes.
    pub fn tracing_data(&self, events: &[Event]) -> Result<Vec<u8>> {
        let optional = |name: &str| fs::read(self.root.join(name)).unwrap_or_default();
        let mut data = TracingDataBuilder {
            page_size: sys::page_size() as u32,
            header_page: read_at_once(&self.root.join("events/header_page"))?,
            header_event: read_at_once(&self.root.join("events/header_event"))?,
            printk_formats: optional("printk_formats"),
            saved_cmdlines: optional("saved_cmdlines"),
            ..TracingDataBuilder::default()
        };
        let tracepoints: std::collections::BTreeSet<_> =
            events.iter().flat_map(|event| &event.tracepoint).collect();
        for tracepoint in tracepoints {
            let path = self.file(tracepoint, "format");
            data.formats
                .entry(tracepoint.0.clone())
                .or_default()
                .push(fs::read(&path).doing_to("read", &path)?);
        }
        Ok(data.build())
    }
}

/// The header files give nothing to a second `read`, so the first must have room for all.
fn read_at_once(path: &Path) -> Result<Vec<u8>> {
    let mut contents = vec![0; 8192];
    let size = File::open(path).and_then(|mut file| file.read(&mut contents)).doing_to("read", path)?;
    contents.truncate(size);
    Ok(contents)
}
