//! `--dlfilter`: a shared library, written for perf, that judges each sample.

mod abi;
mod capture;
mod services;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use ferf_data::{DataSource, Event};
use ferf_session::Item;
use libloading::os::unix;

use self::capture::Capture;
pub use self::services::Subject;
use self::services::{Context, SERVICES, Store, has_named_addr};
use crate::Error;
use crate::python::exec_path;
use ferf_text::{Put, put};

/// It is never unloaded.
struct Library(ManuallyDrop<unix::Library>);

/// # Safety
///
/// `text` is null or a C string.
unsafe fn text_of(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Library {
    fn open(path: &Path) -> Result<Library, libloading::Error> {
        // SAFETY: running the library's code is what the user asked for.
        let library = unsafe { unix::Library::open(Some(path), unix::RTLD_NOW) }?;
        Ok(Library(ManuallyDrop::new(library)))
    }

    /// # Safety
    ///
    /// `T` must be the type of a pointer to what the library has under that name.
    unsafe fn get<T: Copy>(&self, name: &CStr) -> Option<T> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        unsafe { self.0.get::<T>(name.to_bytes_with_nul()) }.ok().map(|symbol| *symbol)
    }

    /// By [`Stage`].
    fn judges(&self) -> [Option<abi::Judge>; 2] {
        // SAFETY: these are the interface's names and types.
        [c"filter_event_early", c"filter_event"].map(|name| unsafe { self.get(name) })
    }
}

fn folders() -> [PathBuf; 2] {
    [".".into(), exec_path().join("dlfilters")]
}

/// `--list-dlfilters`
pub fn list(verbose: bool) -> Vec<u8> {
    let mut out = b"List of available dlfilters:\n".to_vec();
    for entry in folders().iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten() {
        let library = Some(entry.path()).filter(|path| path.extension().is_some_and(|it| it == "so"));
        let library = library.and_then(|path| Library::open(&path).ok());
        let Some(library) = library.filter(|it| it.judges().iter().any(Option::is_some)) else { continue };
        let mut details = null();
        // SAFETY: this is the interface's name and type, and the function gives C strings or null.
        let [summary, details] = unsafe {
            let describe: Option<abi::Describe> = library.get(c"filter_description");
            [describe.map_or(null(), |describe| describe(&mut details)), details].map(|text| text_of(text))
        };
        out.put(b"  ");
        out.put_left(entry.file_name().as_bytes(), 36);
        put!(&mut out, " {summary}\n");
        for line in details.split('\n').filter(|_| verbose && !details.is_empty()) {
            put!(&mut out, "{:39}{line}\n", "");
        }
    }
    out
}

/// Before or after the options that choose samples.
#[derive(Clone, Copy)]
pub enum Stage {
    Early,
    Late,
}

/// An event's name as it was recorded, and as the filter is told it.
type Name = (Option<Vec<u8>>, *const c_char);

pub struct Dlfilter {
    path: PathBuf,
    judges: [Option<abi::Judge>; 2],
    stop: Option<abi::Stop>,
    /// The filter's own.
    data: *mut c_void,
    store: Store,
    /// By event index.
    names: Vec<Option<Name>>,
    capture: Option<Capture>,
    /// What the filter has printed, until it is taken.
    pub printed: Vec<u8>,
}

// SAFETY: the pointers are into memory that belongs to no thread, and every call takes `&mut self`.
unsafe impl Send for Dlfilter {}

impl Dlfilter {
    /// Loads and starts a filter. With `captures`, what it prints goes to [`Dlfilter::printed`].
    pub fn start(
        name: &Path,
        arguments: &[Vec<u8>],
        kernel_path: bool,
        captures: bool,
    ) -> Result<Self, Error> {
        let places = folders().map(|folder| folder.join(name));
        let path = places.into_iter().find(|path| path.is_file()).unwrap_or(name.to_owned());
        let library = Library::open(&path).map_err(|why| {
            Error::new(format_args!("cannot load the filter: {why}; --list-dlfilters shows those at hand"))
        })?;
        let mut store = Store::default();
        store.arguments = arguments.iter().map(|argument| store.text(argument)).collect();
        store.shows_kernel_path = kernel_path;
        // SAFETY: these are the interface's names and types. The library's table has room for ours.
        let (start, stop): (Option<abi::Start>, _) = unsafe {
            library.get::<*mut abi::Services>(c"perf_dlfilter_fns").inspect(|table| table.write(SERVICES));
            (library.get(c"start"), library.get(c"stop"))
        };
        let (judges, capture) = (library.judges(), captures.then(Capture::begin).flatten());
        let (data, names, printed) = (null_mut(), Vec::new(), Vec::new());
        let mut filter = Dlfilter { path, judges, stop, data, store, names, capture, printed };
        let mut context = Context::new(&mut filter.store, None);
        // SAFETY: both pointers are valid for the call.
        let status = start.map_or(0, |start| unsafe { start(&mut filter.data, context.as_pointer()) });
        filter.conclude(if status == 0 { 0 } else { status.saturating_abs().saturating_neg() }, "start")?;
        Ok(filter)
    }

    fn conclude(&mut self, status: c_int, function: &str) -> Result<(), Error> {
        self.capture.iter_mut().for_each(|capture| capture.take(&mut self.printed));
        if status >= 0 {
            return Ok(());
        }
        let (path, said) = (self.path.display(), String::from_utf8_lossy(&self.printed));
        let colon = if said.is_empty() { "" } else { ": " };
        Err(Error::new(format_args!("{path}: its {function} failed with {status}{colon}{}", said.trim_end())))
    }

    fn name_of(&mut self, item: &Item) -> *const c_char {
        let index = item.event_index().unwrap_or_default();
        let Event { name: recorded, .. } = &item.header().events[index];
        self.names.resize(self.names.len().max(index + 1), None);
        match &mut self.names[index] {
            Some((known, name)) if known == recorded => *name,
            stale => stale.insert((recorded.clone(), self.store.text(&item.event_name(index)))).1,
        }
    }

    /// Whether the filter keeps a sample.
    pub fn passes(&mut self, stage: Stage, subject: Subject) -> Result<bool, Error> {
        let Some(judge) = self.judges[stage as usize] else { return Ok(true) };
        let Subject { item, sample, .. } = subject;
        let branches = sample.branches.map(|stack| Vec::from_iter(stack.words().iter()));
        let frames = sample.callchain.map(|chain| Vec::from_iter(chain.iter()));
        let (stamp, traced) = (&sample.stamp, item.traced());
        let absent_source = if traced.is_some() { DataSource(0) } else { DataSource::UNKNOWN };
        let described = abi::Sample {
            size: size_of::<abi::Sample>() as u32,
            instruction_latency: sample.instruction_latency,
            weight3: sample.weight3,
            ip: sample.ip,
            pid: stamp.pid,
            tid: stamp.tid,
            time: stamp.time,
            addr: sample.addr,
            id: stamp.id,
            stream_id: stamp.stream_id,
            period: sample.period,
            weight: sample.weight,
            transaction: sample.transaction,
            instructions: traced.map_or(0, |traced| traced.instructions),
            cycles: traced.map_or(0, |traced| traced.cycles),
            cpu: stamp.cpu as i32,
            flags: traced.map_or(0, |traced| traced.flags),
            data_source: sample.data_source.unwrap_or(absent_source).0,
            physical_addr: sample.physical_addr,
            data_page_size: sample.data_page_size,
            code_page_size: sample.code_page_size,
            cgroup: sample.cgroup,
            mode: item.record.cpu_mode() as u8,
            names_its_addr: has_named_addr(item).into(),
            misc: if traced.is_some() { 0 } else { item.record.misc },
            raw_size: sample.raw.map_or(0, |raw| raw.len() as u32),
            raw: sample.raw.map_or(null(), <[u8]>::as_ptr),
            branch_count: branches.as_ref().map_or(0, |words| words.len() as u64 / 3),
            branches: branches.as_ref().map_or(null(), Vec::as_ptr),
            frame_count: frames.as_ref().map_or(0, |frames| frames.len() as u64),
            frames: frames.as_ref().map_or(null(), Vec::as_ptr),
            event: self.name_of(item),
            guest_pid: 0,
            guest_cpu: if traced.is_some() { 0 } else { -1 },
        };
        let mut context = Context::new(&mut self.store, Some(subject));
        // SAFETY: the sample, all that it points to and the context outlive the call.
        let status = unsafe { judge(self.data, &described, context.as_pointer()) };
        self.conclude(status, ["filter_event_early", "filter_event"][stage as usize]).map(|()| status == 0)
    }

    /// Returns what the filter printed last.
    pub fn stop(mut self) -> Result<Vec<u8>, Error> {
        let mut context = Context::new(&mut self.store, None);
        // SAFETY: the context outlives the call.
        let status = self.stop.map_or(0, |stop| unsafe { stop(self.data, context.as_pointer()) });
        self.conclude(status, "stop").map(|()| self.printed)
    }
}
