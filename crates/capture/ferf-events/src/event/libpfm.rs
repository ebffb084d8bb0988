//! Vendors' names for the events of this CPU, from libpfm4. See its manual pages, from `libpfm(3)` on.
//!
//! The library is loaded when a name is first needed. Its tables have some 40,000 pointers, which every start of ferf
//! would otherwise have to relocate. A static build cannot load it, and links it with the feature `linked-libpfm`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use std::sync::OnceLock;

use super::VendorEvent;

const OS_PERF_EVENT: c_int = 1;
const CORE_PMU: c_int = 1;
const UNIT_MASK: c_int = 1;
const KERNEL_AND_USER: c_int = 1 | 8;
/// The library numbers its models from 0. Version 4.13 has fewer than 600.
const MOST_MODELS: c_int = 4096;

/// `pfm_pmu_info_t`
#[repr(C)]
#[derive(Default)]
struct Model {
    name: Text,
    _description: Text,
    size: usize,
    _number: c_int,
    kind: c_int,
    _event_count: c_int,
    first_event: c_int,
    _counts: [c_int; 3],
    /// The lowest says whether this machine has it.
    flags: u32,
}

/// `pfm_event_info_t`
#[repr(C)]
#[derive(Default)]
struct EventInfo {
    name: Text,
    description: Text,
    _equivalent: Text,
    size: usize,
    _code: u64,
    _model_type_and_index: [c_int; 3],
    attribute_count: c_int,
    _rest: [c_int; 2],
}

/// `pfm_event_attr_info_t`
#[repr(C)]
#[derive(Default)]
struct AttributeInfo {
    name: Text,
    description: Text,
    _equivalent: Text,
    size: usize,
    _code: u64,
    kind: c_int,
    _index_control_and_flags: [c_int; 3],
    _default: u64,
}

/// `pfm_perf_encode_arg_t`
#[repr(C)]
#[derive(Default)]
struct Encoding {
    attr: *mut u64,
    _full_name: *mut *mut c_char,
    size: usize,
    _results: [c_int; 4],
}

/// A string of the library's, or null.
#[repr(transparent)]
#[derive(Default)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> String {
        if self.0.is_null() {
            return String::new();
        }
        // SAFETY: only the library fills these, with strings from its tables, and it is never unloaded.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned()
    }
}

/// Declares the library's functions, and the two ways of finding them.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Library {
            #[cfg(feature = "linked-libpfm")]
            fn open() -> Option<Library> {
                #[link(name = "pfm", kind = "static", modifiers = "-bundle")]
                unsafe extern "C" {
                    $(fn $name($(_: $argument),*) -> c_int;)*
                }
                Some(Library { $($name,)* })
            }

            #[cfg(not(feature = "linked-libpfm"))]
            fn open() -> Option<Library> {
                if cfg!(target_feature = "crt-static") {
                    return None;
                }
                // SAFETY: loading the library runs none of its code, and it is never unloaded.
                let library = Box::leak(Box::new(unsafe { libloading::Library::new("libpfm.so.4") }.ok()?));
                // SAFETY: these are the names and the types of its interface, which version 4 keeps.
                Some(Library { $($name: *unsafe { library.get(stringify!($name).as_bytes()) }.ok()?,)* })
            }
        }
    };
}

functions! {
    pfm_initialize();
    pfm_get_pmu_info(c_int, &mut Model);
    pfm_get_event_next(c_int);
    pfm_get_event_info(c_int, c_int, &mut EventInfo);
    pfm_get_event_attr_info(c_int, c_int, c_int, &mut AttributeInfo);
    pfm_get_os_event_encoding(*const c_char, c_int, c_int, *mut c_void);
}

/// An event, and the `type` of the attributes that count it.
pub(super) type TypedEvent = (u32, VendorEvent);

/// The events of this machine's cores. There are none without the library, or for a CPU that it lacks.
pub(super) fn events() -> &'static [TypedEvent] {
    static EVENTS: OnceLock<Vec<TypedEvent>> = OnceLock::new();
    EVENTS.get_or_init(|| {
        // SAFETY: it takes no arguments, and this is the only place from which the library is used.
        let library = Library::open().filter(|library| unsafe { (library.pfm_initialize)() } == 0);
        library.map_or(Vec::new(), |library| {
            (0..MOST_MODELS).flat_map(|model| library.events_of(model)).collect()
        })
    })
}

impl Library {
    fn events_of(&self, number: c_int) -> Vec<TypedEvent> {
        let mut model = Model { size: size_of::<Model>(), ..Model::default() };
        // SAFETY: the structure has the library's layout, and states its size.
        let is_known = unsafe { (self.pfm_get_pmu_info)(number, &mut model) } == 0;
        if !is_known || model.kind != CORE_PMU || model.flags & 1 == 0 {
            return Vec::new();
        }
        // SAFETY: the call takes only a number, and gives -1 after the last event.
        let next = |&index: &c_int| Some(unsafe { (self.pfm_get_event_next)(index) });
        let indexes = std::iter::successors(Some(model.first_event), next).take_while(|&index| index >= 0);
        let names = indexes.flat_map(|index| self.names_of(index));
        names.filter_map(|(name, description)| self.encode(&model.name.get(), &name, description)).collect()
    }

    /// The name of an event, and that of each of its unit masks, with their descriptions.
    fn names_of(&self, index: c_int) -> Vec<(String, String)> {
        let mut event = EventInfo { size: size_of::<EventInfo>(), ..EventInfo::default() };
        // SAFETY: the structure has the library's layout, and states its size.
        if unsafe { (self.pfm_get_event_info)(index, OS_PERF_EVENT, &mut event) } != 0 {
            return Vec::new();
        }
        let mut names = vec![(event.name.get(), event.description.get())];
        for attribute in 0..event.attribute_count {
            let mut mask = AttributeInfo { size: size_of::<AttributeInfo>(), ..AttributeInfo::default() };
            // SAFETY: as above.
            let is_known =
                unsafe { (self.pfm_get_event_attr_info)(index, attribute, OS_PERF_EVENT, &mut mask) } == 0;
            if is_known && mask.kind == UNIT_MASK {
                names.push((format!("{}.{}", event.name.get(), mask.name.get()), mask.description.get()));
            }
        }
        names
    }

    /// `None` for a name that is not a whole event, such as one that needs a unit mask.
    fn encode(&self, model: &str, name: &str, description: String) -> Option<TypedEvent> {
        let wanted = CString::new(format!("{model}::{}", name.replacen('.', ":", 1))).ok()?;
        let mut words = [0u64; 32];
        let mut encoding =
            Encoding { attr: words.as_mut_ptr(), size: size_of::<Encoding>(), ..Encoding::default() };
        // SAFETY: the name ends with NUL, the structure has the library's layout, and `words` is larger than any
        // version of `perf_event_attr`.
        let status = unsafe {
            (self.pfm_get_os_event_encoding)(
                wanted.as_ptr(),
                KERNEL_AND_USER,
                OS_PERF_EVENT,
                (&raw mut encoding).cast(),
            )
        };
        if status != 0 {
            return None;
        }
        // `type` starts the structure, `config` is its second word and `config1` its eighth.
        let [a, b, c, d, ..] = words[0].to_ne_bytes();
        let (kind, config, config1) = (u32::from_ne_bytes([a, b, c, d]), words[1], words[7]);
        let more = if config1 == 0 { String::new() } else { format!(",config1={config1:#x}") };
        let encoding = format!("config={config:#x}{more}");
        Some((kind, VendorEvent { name: name.to_lowercase(), encoding, description }))
    }
}
