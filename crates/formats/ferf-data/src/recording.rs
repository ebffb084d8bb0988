//! Opens whatever `-i` names: a file, a pipe, a directory or a bundle.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::header::PIPE_HEADER_SIZE;
use crate::source::{Mapping, Stream};
use crate::{Cause, Error, Header, Records, TemporaryFolder, bundle, kind};

/// An open recording.
pub struct Recording {
    /// For the pipe form this starts empty, and [`Header::absorb`] fills it.
    pub header: Header,
    pub records: Records,
    /// The file that holds the header; `-` for standard input.
    pub path: PathBuf,
    /// The directory, when the recording is one.
    pub directory: Option<PathBuf>,
    /// The `data.N` files of a directory.
    pub more_files: Vec<PathBuf>,
    /// When the file was last written.
    pub modified: Option<SystemTime>,
    /// When the file was created, if its file system knows.
    pub created: Option<SystemTime>,
    /// The user who owns the file.
    pub owner: u32,
    /// The folder of its binaries, when the recording is a bundle.
    pub binaries: Option<PathBuf>,
    /// Where a bundle in one file was unpacked. Hold it for as long as its binaries may be needed.
    pub unpacked: Option<Arc<TemporaryFolder>>,
}

impl Recording {
    /// A pipe declares its events and their formats before the kernel's first record. It has their names too,
    /// but perf does not wait for those.
    pub fn read_events_of_pipe(&mut self) -> Result<(), Error> {
        while let Some(found) = self.records.next_record()?.filter(|found| !found.record.is_from_kernel()) {
            if found.record.kind == kind::FINISHED_INIT {
                break;
            } else if matches!(found.record.kind, kind::ATTR | kind::TRACING_DATA) {
                let absorbed = self.header.absorb(&found.record, found.payload);
                absorbed.map_err(|fault| found.chunk.error(found.position, fault))?;
            }
        }
        Ok(())
    }

    /// Opens a file, a named pipe, a directory, a bundle of either shape, or `-` for standard input.
    pub fn open(path: &Path) -> Result<Recording, Error> {
        if path == Path::new("-") {
            let input =
                std::io::stdin().as_fd().try_clone_to_owned().map_err(|error| Error::new(path, error))?;
            Recording::from_file(path, input.into())
        } else if path.is_dir() {
            Recording::open_directory(path)
        } else if let Some(folder) = bundle::unpack(path)? {
            let recording = Recording::open_directory(folder.path())?;
            Ok(Recording { unpacked: Some(Arc::new(folder)), ..recording })
        } else {
            Recording::from_file(path, open(path)?)
        }
    }

    fn open_directory(directory: &Path) -> Result<Recording, Error> {
        let path = directory.join("data");
        if !path.is_file() {
            return Err(Error::new(
                directory,
                Cause::NotARecording("this directory has no file named `data`"),
            ));
        }
        let mut recording = Recording::from_file(&path, open(&path)?)?;
        // Equal times keep the order in which they are read, so perf's order needs the directory's own.
        for entry in directory.read_dir().map_err(|error| Error::new(directory, error))? {
            let entry = entry.map_err(|error| Error::new(directory, error))?;
            let (name, path) = (entry.file_name(), entry.path());
            let number = name.to_str().and_then(|name| name.strip_prefix("data."));
            if number.is_some_and(|number| number.parse::<u32>().is_ok()) && path.is_file() {
                let mapping = Mapping::new(&path, &open(&path)?)?;
                recording.records.add(Stream::mapped(mapping, recording.header.endian, 0, None));
                recording.more_files.push(path);
            }
        }
        recording.binaries = bundle::binaries_of(directory)?;
        recording.directory = Some(directory.to_owned());
        Ok(recording)
    }

    /// Reads a file or a pipe that is already open. `path` is what errors call it.
    pub fn from_file(path: &Path, mut file: File) -> Result<Recording, Error> {
        let metadata = file.metadata().map_err(|error| Error::new(path, error))?;
        let mut warnings = Vec::new();
        let (header, stream) = if metadata.is_file() {
            let mapping: Arc<Mapping> = Mapping::new(path, &file)?;
            let (mut header, is_file) =
                Header::begin(mapping.bytes()).map_err(|cause| Error::new(path, cause))?;
            if is_file {
                header.read_file(path, mapping.bytes(), &mut warnings)?;
            }
            let (start, size) = match header.file {
                Some(layout) => (layout.data_offset, Some(layout.data_size).filter(|&size| size != 0)),
                None => (PIPE_HEADER_SIZE as u64, None),
            };
            let stream = Stream::mapped(mapping, header.endian, start, size);
            (header, stream)
        } else {
            let mut start = Vec::new();
            let read = file.by_ref().take(PIPE_HEADER_SIZE as u64).read_to_end(&mut start);
            read.map_err(|error| Error::new(path, error))?;
            let (header, is_file) = Header::begin(&start).map_err(|cause| Error::new(path, cause))?;
            if is_file {
                let advice =
                    "a pipe must carry the output of `record -o -`; give this file's name to -i instead";
                return Err(Error::new(path, Cause::NotARecording(advice)));
            }
            let stream = Stream::piped(path, file, header.endian, PIPE_HEADER_SIZE as u64);
            (header, stream)
        };
        Ok(Recording {
            header,
            records: Records::new(stream, warnings),
            path: path.to_owned(),
            directory: None,
            more_files: Vec::new(),
            modified: metadata.modified().ok(),
            created: metadata.created().ok(),
            owner: metadata.uid(),
            binaries: None,
            unpacked: None,
        })
    }
}

fn open(path: &Path) -> Result<File, Error> {
    File::open(path).map_err(|error| Error::new(path, error))
}
