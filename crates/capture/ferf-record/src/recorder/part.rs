//! One output: the whole recording, or one of the parts that `--switch-output` cuts it into.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ferf_data::write::{Stream, Writer};
use ferf_data::{Endian, Header, Record};

use super::Setup;
use crate::describe::Features;
use crate::error::Result;
use crate::output::{self, OutputFile};
use crate::{Error, kcore};

/// Where the records go.
pub enum Sink {
    /// The file, directory, bundle or pipe that the options name.
    File,
    Live(Box<dyn Live>),
}

/// Takes records as they come, on the thread that polls the recorder.
pub trait Live: Send {
    /// Comes once, before any record.
    fn begin(&mut self, header: Header) -> io::Result<()>;
    fn add(&mut self, record: &Record) -> io::Result<()>;
}

/// Cuts a stream of bytes into records for a [`Live`] sink.
struct Splitter {
    sink: Box<dyn Live>,
    /// The start of a record that the end of a ring has split.
    partial: Vec<u8>,
}

impl Write for Splitter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.extend_from_slice(bytes);
        let mut used = 0;
        while let Some(record) = Record::parse(&self.partial[used..], Endian::HOST) {
            self.sink.add(&record)?;
            used += record.bytes().len();
        }
        self.partial.drain(..used);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Destination {
    File(Writer),
    Live(Stream),
}

pub struct Part {
    path: PathBuf,
    destination: Destination,
    /// `None` unless it is on a disk.
    pub file: Option<OutputFile>,
    /// Whether every write so far succeeded.
    is_sound: bool,
}

impl Part {
    pub fn begin(setup: &Setup, sink: Sink) -> Result<Part> {
        let options = &setup.options;
        let path = output::path(options).to_owned();
        let events = setup.opened.descriptions();
        let failed = |error| output::write_failed(&path, &error);
        let (destination, file) = match sink {
            Sink::File => {
                let (form, stream, file) = output::create(&path, options)?;
                (
                    Destination::File(Writer::begin(form, stream, &events, &setup.features).map_err(failed)?),
                    file,
                )
            }
            Sink::Live(mut sink) => {
                sink.begin(Header::of(&events, setup.features.clone()).map_err(Error::new)?)
                    .map_err(Error::new)?;
                let stream = Stream::new(Box::new(Splitter { sink, partial: Vec::new() }), None);
                (Destination::Live(stream.map_err(Error::new)?), None)
            }
        };
        if options.kcore {
            kcore::copy(&path)?;
        }
        Ok(Part { path, destination, file, is_sound: true })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stream(&mut self) -> &mut Stream {
        match &mut self.destination {
            Destination::File(writer) => writer.stream(),
            Destination::Live(stream) => stream,
        }
    }

    pub fn is_sound(&self) -> bool {
        self.is_sound
    }

    pub fn write<T>(&mut self, write: impl FnOnce(&mut Stream) -> io::Result<T>) -> Result<T> {
        write(self.stream()).map_err(|error| {
            self.is_sound = false;
            match self.destination {
                Destination::File(_) => output::write_failed(&self.path, &error),
                Destination::Live(_) => Error::new(error),
            }
        })
    }

    /// Completes the header, and returns the size.
    pub fn finish(self, features: &Features) -> Result<u64> {
        match self.destination {
            Destination::File(writer) => {
                writer.finish(features).map_err(|error| output::write_failed(&self.path, &error))
            }
            Destination::Live(stream) => Ok(stream.size()),
        }
    }
}
