//! The binaries of a recording, each with its build id.

use std::collections::BTreeSet;

use ferf_data::feature::id;
use ferf_data::{BuildId, CpuMode, Error};
use ferf_session::stack::Frame;
use ferf_session::{FileAddress, Item, Render, Select, Session, Summary};
use ferf_text::{Put, put};
use foldhash::HashSet;

/// A binary's name and build id.
type Row = (Vec<u8>, Option<BuildId>);

/// There is a summary if the header was not enough, so that the records were read.
pub fn list(session: Session, only_hit: bool) -> (Result<Vec<u8>, Error>, Option<Summary>) {
    let features = &session.header().features;
    // A trace could touch any binary, so all are listed.
    let has_trace = features.has(id::AUXTRACE);
    if features.has(id::BUILD_ID) && (!only_hit || has_trace) {
        let rows = features.build_ids().iter().map(|entry| (entry.path.clone(), Some(entry.id)));
        return (Ok(text(rows.collect())), None);
    }
    let mut rows = BTreeSet::new();
    let (_, summary, result) = session.run(Samples, Hits::default, |found: &mut Vec<Row>| {
        rows.extend(found.drain(..));
        Ok(())
    });
    if has_trace {
        let user = summary.dsos.iter().map(|dso| (dso.name(), dso.build_id()));
        rows.extend(summary.kernel_build_ids().chain(user).map(|(name, id)| (name.to_vec(), id)));
    }
    (result.map(|()| text(rows)), Some(summary))
}

fn text(rows: BTreeSet<Row>) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, id) in rows {
        put!(&mut out, "{:40} ", id.map(|id| id.to_string()).unwrap_or_default());
        out.put(&[&name[..], b"\n"].concat());
    }
    out
}

struct Samples;

impl Select for Samples {
    type Note = ();
    type Error = Error;

    fn select(&mut self, item: &Item) -> Result<Option<()>, Error> {
        Ok(item.is_sample().then_some(()))
    }

    fn is_alike_for_event(&self, (): &()) -> bool {
        true
    }
}

/// Finds the binaries that samples and their stacks fell in.
#[derive(Default)]
struct Hits {
    seen: HashSet<FileAddress>,
    frames: Vec<Frame>,
}

impl Render<Samples> for Hits {
    type Output = Vec<Row>;

    fn render(&mut self, item: &Item, (): &(), found: &mut Vec<Row>) -> Result<(), Error> {
        let sample = item.sample()?;
        let sampled = item.sampled(&sample);
        self.frames.clear();
        sample.callchain.map(|chain| sampled.read_recorded(chain, &mut self.frames));
        self.frames.push(sampled.leaf());
        for frame in &self.frames {
            let spot = item.task.locate(frame.mode, frame.address.0);
            // The kernel's key does not tell its modules apart, so there every address counts.
            let key = if frame.mode == CpuMode::User {
                FileAddress { offset: 0, ..spot.key() }
            } else {
                spot.key()
            };
            if self.seen.insert(key) {
                found.extend(spot.recorded_identity().map(|(name, id)| (name.to_vec(), id)));
            }
        }
        Ok(())
    }
}
