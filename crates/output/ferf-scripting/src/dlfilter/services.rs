//! What a filter may ask about the sample that it is judging.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use ferf_data::{BuildId, Sample};
use ferf_session::{Instruction, Item, MappedAddress};
use foldhash::HashMap;

use super::abi::{Location, Services};

/// All that pointers given to the filter point into. It lasts as long as the filter, which may keep them.
#[derive(Default)]
pub struct Store {
    /// Each text, and the same with a NUL.
    texts: HashMap<Vec<u8>, Box<[u8]>>,
    attrs: HashMap<usize, Box<[u64]>>,
    pub arguments: Vec<*const c_char>,
    pub shows_kernel_path: bool,
}

impl Store {
    pub fn text(&mut self, text: &[u8]) -> *const c_char {
        match self.texts.get(text) {
            Some(kept) => kept.as_ptr().cast(),
            None => self.texts.entry(text.to_vec()).or_insert([text, &[0]].concat().into()).as_ptr().cast(),
        }
    }

    fn locate(&mut self, item: &Item, spot: &MappedAddress) -> Location {
        let (place, mode) = (spot.place(), item.record.cpu_mode());
        let symbol = place.and_then(|place| place.symbol);
        let own_id = || spot.dso()?.binary()?.build_id().map(BuildId::new);
        let build_id = spot.recorded_identity().and_then(|(_, id)| id).or_else(own_id);
        let build_id = build_id.as_ref().map_or(&[][..], BuildId::as_bytes);
        let binary = place.map(|place| if self.shows_kernel_path { place.long_name } else { place.name });
        Location {
            size: size_of::<Location>() as u32,
            symbol_offset: symbol.map_or(0, |symbol| symbol.offset as u32),
            symbol: symbol.map_or(null(), |symbol| self.text(symbol.name)),
            offset: place.map_or(spot.address, |place| place.offset),
            symbol_start: symbol.map_or(0, |symbol| symbol.start),
            symbol_end: symbol.map_or(0, |symbol| symbol.end),
            binary: binary.map_or(null(), |name| self.text(name)),
            binding: symbol.map_or(0, |symbol| symbol.binding),
            is_64_bit: (place.is_some() && item.task.read_code(mode, spot.address, &mut []).1).into(),
            is_kernel: (spot.address >> 63) as u8,
            build_id_size: build_id.len() as u32,
            build_id: place.map_or(null(), |_| self.text(build_id).cast()),
            is_filtered: 0,
            comm: null(),
            private: null_mut(),
        }
    }
}

/// The sample that is being judged.
pub struct Subject<'a> {
    pub item: &'a Item<'a>,
    pub sample: &'a Sample<'a>,
    /// Whether the options that choose threads and code drop it.
    pub is_filtered: &'a dyn Fn() -> bool,
}

/// The `ctx` of one call to the filter.
pub struct Context<'a> {
    store: &'a mut Store,
    /// `None` in `start` and `stop`.
    subject: Option<Subject<'a>>,
    /// Of `ip` and `addr`.
    locations: [Option<Location>; 2],
    instruction: Option<Instruction>,
}

impl<'a> Context<'a> {
    pub fn new(store: &'a mut Store, subject: Option<Subject<'a>>) -> Context<'a> {
        Context { store, subject, locations: [None; 2], instruction: None }
    }

    pub fn as_pointer(&mut self) -> *mut c_void {
        std::ptr::from_mut(self).cast()
    }

    fn ip(&mut self) -> Option<*const Location> {
        let Subject { item, sample, is_filtered } = self.subject.as_ref()?;
        Some(self.locations[0].get_or_insert_with(|| Location {
            comm: self.store.text(item.task.comm),
            is_filtered: is_filtered().into(),
            ..self.store.locate(item, &item.task.locate(item.record.cpu_mode(), sample.ip))
        }))
    }

    fn addr(&mut self) -> Option<*const Location> {
        let Subject { item, sample, .. } = self.subject.as_ref().filter(|it| has_named_addr(it.item))?;
        let spot = item.task.locate_on_either_side(item.record.cpu_mode(), sample.addr);
        Some(self.locations[1].get_or_insert_with(|| self.store.locate(item, &spot)))
    }

    fn anywhere(&mut self, address: u64) -> Option<Location> {
        let item = self.subject.as_ref()?.item;
        Some(self.store.locate(item, &item.task.locate_on_either_side(item.record.cpu_mode(), address)))
    }

    fn instruction(&mut self) -> Option<&[u8]> {
        let Subject { item, sample, .. } = self.subject.as_ref()?;
        self.instruction = item.instruction(sample.ip);
        self.instruction.as_ref().map(Instruction::bytes)
    }

    fn source_line(&mut self) -> Option<(*const c_char, u32)> {
        let Subject { item, sample, .. } = self.subject.as_ref()?;
        let source = item.task.locate(item.record.cpu_mode(), sample.ip).source_line()?;
        Some((self.store.text(source.file), source.line))
    }

    fn attr(&mut self) -> Option<*const u64> {
        /// More than any kernel's structure so far.
        const SIZE: usize = 256;
        let item = self.subject.as_ref()?.item;
        let attr = &item.event()?.attr;
        let words = self.store.attrs.entry(item.event_index()?).or_insert_with(|| {
            let mut bytes = attr.to_bytes(SIZE);
            bytes[4..8].copy_from_slice(&attr.size.to_ne_bytes());
            bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
        });
        Some(words.as_ptr())
    }

    fn code(&self, address: u64, length: u32) -> Option<Vec<u8>> {
        use ferf_data::CpuMode::{Kernel, User};
        let (task, mut code) = (&self.subject.as_ref()?.item.task, vec![0; length as usize]);
        let (count, _) = task.read_code(if address >> 63 == 1 { Kernel } else { User }, address, &mut code);
        code.truncate(count);
        (count > 0).then_some(code)
    }
}

pub fn has_named_addr(item: &Item) -> bool {
    let has_addr = ferf_data::attr::sample_type::ADDR;
    item.event().is_some_and(|event| event.attr.samples(has_addr) && event.attr.names_its_addr())
}

/// # Safety
///
/// For this and all below: the first argument is the `ctx` of the call in progress, and any other pointer is null or
/// points to what the interface says.
unsafe fn context<'a>(pointer: *mut c_void) -> &'a mut Context<'a> {
    // SAFETY: it was made by `as_pointer`, and the call that it was made for has not returned.
    unsafe { &mut *pointer.cast() }
}

unsafe fn tell<T>(place: *mut T, value: T) {
    // SAFETY: see `context`.
    unsafe { place.as_mut() }.into_iter().zip([value]).for_each(|(place, value)| *place = value);
}

unsafe extern "C" fn resolve_ip(pointer: *mut c_void) -> *const Location {
    // SAFETY: see `context`.
    unsafe { context(pointer) }.ip().unwrap_or(null())
}

unsafe extern "C" fn resolve_addr(pointer: *mut c_void) -> *const Location {
    // SAFETY: see `context`.
    unsafe { context(pointer) }.addr().unwrap_or(null())
}

unsafe extern "C" fn arguments(pointer: *mut c_void, count: *mut c_int) -> *const *const c_char {
    // SAFETY: see `context`.
    let arguments = &unsafe { context(pointer) }.store.arguments;
    // SAFETY: see `context`.
    unsafe { tell(count, arguments.len() as c_int) };
    arguments.as_ptr()
}

unsafe extern "C" fn resolve_address(pointer: *mut c_void, address: u64, into: *mut Location) -> i32 {
    // SAFETY: see `context`.
    let Some(found) = unsafe { context(pointer) }.anywhere(address).filter(|_| !into.is_null()) else {
        return -1;
    };
    // SAFETY: the structure starts with its size, which is smaller in an older filter; no more than that is written.
    unsafe {
        let size = into.cast::<u32>().read();
        let found = Location { size, ..found };
        into.cast::<u8>().copy_from((&raw const found).cast(), size_of::<Location>().min(size as usize));
    }
    0
}

unsafe extern "C" fn instruction(pointer: *mut c_void, length: *mut u32) -> *const u8 {
    // SAFETY: see `context`.
    let bytes = unsafe { context(pointer) }.instruction();
    // SAFETY: see `context`.
    unsafe { tell(length, bytes.map_or(0, |bytes| bytes.len() as u32)) };
    bytes.map_or(null(), <[u8]>::as_ptr)
}

unsafe extern "C" fn source_line(pointer: *mut c_void, number: *mut u32) -> *const c_char {
    // SAFETY: see `context`.
    let (file, line) = unsafe { context(pointer) }.source_line().unwrap_or((null(), 0));
    // SAFETY: see `context`.
    unsafe { tell(number, line) };
    file
}

unsafe extern "C" fn attr(pointer: *mut c_void) -> *const u64 {
    // SAFETY: see `context`.
    unsafe { context(pointer) }.attr().unwrap_or(null())
}

unsafe extern "C" fn code(pointer: *mut c_void, address: u64, into: *mut u8, length: u32) -> i32 {
    // SAFETY: see `context`.
    let Some(code) = unsafe { context(pointer) }.code(address, length).filter(|_| !into.is_null()) else {
        return -1;
    };
    // SAFETY: the buffer has room for `length` bytes, and there are no more than that.
    unsafe { into.copy_from(code.as_ptr(), code.len()) };
    code.len() as i32
}

/// A location owns nothing.
extern "C" fn release(_: *mut c_void, _: *mut Location) {}

pub const SERVICES: Services = Services {
    resolve_ip,
    resolve_addr,
    arguments,
    resolve_address,
    instruction,
    source_line,
    attr,
    code,
    release,
};
