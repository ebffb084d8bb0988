//! `--sources`: the source files that a bundle stores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ferf_annotate::{Listing, Sources, Syntax, Unavailable};

use crate::annotated::Annotated;
use crate::input::Input;
use crate::showing::Showing;
use crate::{Failure, output};

/// The files of the functions that a recording's samples touch: each one's name among a bundle's binaries, and its
/// path now. One that has changed since the build is left out.
pub fn sources_of(recording: &Path) -> Result<BTreeMap<PathBuf, PathBuf>, Failure> {
    let (Annotated { costs, sources }, _) = &Annotated::read(
        &Input::trusted(recording),
        &Showing::default(),
        ferf_profile::Detail::LINES,
        ferf_annotate::Costs::of,
    )?;
    let (mut files, mut changed) = (BTreeMap::new(), BTreeMap::new());
    for function in costs.functions.iter().filter(|function| function.lines.keys().any(Option::is_some)) {
        let listing = Listing::of(costs, function, Syntax::default(), true);
        let mut named = Vec::from_iter(
            listing
                .instructions
                .iter()
                .flat_map(|it| [it.line, it.own_line()])
                .flatten()
                .map(|line| line.file),
        );
        named.extend(function.lines.keys().flatten().map(|line| costs.tables.text(line.file)));
        named.dedup();
        for file in named {
            match sources.find(&listing.code, file) {
                Ok(source) => {
                    _ = files.insert(
                        Sources::path_in_bundle(listing.code.binary.build_id(), &source.recorded),
                        source.path.clone(),
                    )
                }
                Err(Unavailable::Changed(path) | Unavailable::Newer(path) | Unavailable::Edited(path)) => {
                    _ = changed.insert(path, ())
                }
                Err(_) => {}
            }
        }
    }
    for path in changed.keys() {
        output::warn(format_args!(
            "{} has changed since the build, so it is not in the bundle",
            path.display()
        ));
    }
    Ok(files)
}
