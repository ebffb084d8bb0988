//! What to try when the kernel refuses an event.

use std::cell::OnceCell;

use ferf_data::Attr;
use ferf_data::attr::{branch_type as branch, event_type, flag, read_format, sample_type as field, software};

use crate::event::{Event, name_after_fallback, set_precision};
use crate::sys;
use crate::values::VECTOR_GRANULES;

/// An attribute that older kernels lack and that a recording can do without.
struct Optional {
    name: &'static str,
    add: fn(&mut Attr),
    remove: fn(&mut Attr),
}

macro_rules! optional_bits {
    ($name:literal, $field:ident, $bits:expr) => {
        Optional { name: $name, add: |attr| attr.$field |= $bits, remove: |attr| attr.$field &= !$bits }
    };
}

const OPTIONAL: [Optional; 10] = [
    optional_bits!("deferred call chains", flags, flag::DEFER_CALLCHAIN | flag::DEFER_OUTPUT),
    Optional {
        name: "counter values in inherited events",
        add: |attr| (attr.flags, attr.sample_type) = (attr.flags | flag::INHERIT, field::READ | field::TID),
        remove: |attr| attr.flags &= if attr.samples(field::READ) { !flag::INHERIT } else { !0 },
    },
    optional_bits!("branch counters", branch_sample_type, branch::COUNTERS),
    optional_bits!("counts of lost samples", read_format, read_format::LOST),
    optional_bits!("build ids in mappings", flags, flag::BUILD_ID),
    Optional {
        name: "weights in parts",
        add: |attr| attr.sample_type |= field::WEIGHT_STRUCT,
        remove: |attr| {
            attr.sample_type ^=
                if attr.samples(field::WEIGHT_STRUCT) { field::WEIGHT_STRUCT | field::WEIGHT } else { 0 }
        },
    },
    optional_bits!("the index of branch records", branch_sample_type, branch::HW_INDEX),
    optional_bits!("records of BPF programs", flags, flag::KSYMBOL | flag::BPF_EVENT),
    optional_bits!("branches without flags", branch_sample_type, branch::NO_FLAGS | branch::NO_CYCLES),
    optional_bits!("records of patched kernel code", flags, flag::TEXT_POKE),
];

/// Changes refused events until the kernel takes them.
pub struct Fallbacks {
    /// Found out when the kernel first calls an event invalid.
    lacking: OnceCell<Vec<&'static Optional>>,
    records_cpus: bool,
    on_any_cpu: bool,
}

impl Fallbacks {
    pub fn new(records_cpus: bool) -> Fallbacks {
        Fallbacks { lacking: OnceCell::new(), records_cpus, on_any_cpu: false }
    }

    /// Says whether events follow their threads from CPU to CPU.
    pub fn on_any_cpu(self, on_any_cpu: bool) -> Fallbacks {
        Fallbacks { on_any_cpu, ..self }
    }

    /// Changes `event` after the error `errno`, and says how. `None` means that nothing is left to try.
    pub fn next(&self, event: &mut Event, errno: i32) -> Option<String> {
        if matches!(errno, libc::EINVAL | libc::E2BIG)
            && let Some(name) = remove_one(&mut event.attr, self.lacking.get_or_init(|| lacking(is_invalid)))
        {
            return Some(format!("this kernel lacks {name}"));
        }
        let attr = &mut event.attr;
        let is_unsupported = matches!(errno, libc::EOPNOTSUPP | libc::EINVAL);
        if is_unsupported
            && sys::has_scalable_vectors()
            && attr.sample_regs_user & VECTOR_GRANULES != 0
            && attr.precise_ip() == 0
        {
            attr.sample_regs_user &= !VECTOR_GRANULES;
            return Some("its PMU cannot sample the length of SVE's vectors".into());
        }
        // The CPU on which an event is opened chooses its PMU just as well.
        if matches!(errno, libc::ENOENT | libc::EINVAL) && !self.on_any_cpu && refuses_extended_type(attr) {
            attr.config &= u64::from(u32::MAX);
            return Some("this kernel lacks extended event types".into());
        }
        let is_cycles = attr.kind == event_type::HARDWARE && attr.config as u32 == 0;
        let is_imprecise = matches!(errno, libc::EOPNOTSUPP | libc::EINVAL | libc::ENOENT);
        if event.most_precise && attr.precise_ip() > 0 && is_imprecise {
            set_precision(attr, attr.precise_ip() - 1);
            return Some(format!("trying precision {}", attr.precise_ip()));
        }
        // Whatever else is tried starts from the top again.
        if event.most_precise {
            set_precision(attr, 3);
        }
        let add_modifier = |name: &mut String, letter| {
            name.extend((!name.contains([':', '/'])).then_some(':').into_iter().chain([letter]));
        };
        match errno {
            libc::ENOENT | libc::ENODEV | libc::ENXIO if is_cycles => {
                attr.kind = event_type::SOFTWARE;
                attr.config = if self.records_cpus || event.is_everywhere {
                    software::CPU_CLOCK
                } else {
                    software::TASK_CLOCK
                };
                event.name = name_after_fallback(attr);
                Some("this machine cannot count cycles, so a clock stands in".into())
            }
            libc::EACCES
                if !attr.has(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER)
                    && !self.records_cpus
                    && sys::setting("perf_event_paranoid").is_some_and(|level| level > 1) =>
            {
                attr.flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
                add_modifier(&mut event.name, 'u');
                Some("kernel.perf_event_paranoid allows only user code to be sampled".into())
            }
            // Recent kernels ask for privilege even if no sample could have a kernel frame.
            libc::EACCES
                if attr.samples(field::CALLCHAIN)
                    && attr.has(flag::EXCLUDE_KERNEL)
                    && !attr.has(flag::EXCLUDE_CALLCHAIN_KERNEL) =>
            {
                attr.flags |= flag::EXCLUDE_CALLCHAIN_KERNEL;
                Some("leaving the kernel out of call chains".into())
            }
            libc::EOPNOTSUPP if !attr.has(flag::EXCLUDE_GUEST | flag::EXCLUDE_HOST) => {
                attr.flags |= flag::EXCLUDE_GUEST;
                add_modifier(&mut event.name, 'H');
                Some("trying without guests".into())
            }
            _ => None,
        }
    }
}

fn opens(attr: &Attr) -> bool {
    sys::open_event(attr, 0, -1, None, 0).is_ok()
}

/// The upper half of a generic event's `config`, which names its PMU. It is 0 for other events.
pub fn extended_type(attr: &Attr) -> u64 {
    if matches!(attr.kind, event_type::HARDWARE | event_type::HW_CACHE) { attr.config >> 32 << 32 } else { 0 }
}

/// Whether `attr` has an extended type, and the kernel counts cycles only without that.
pub fn refuses_extended_type(attr: &Attr) -> bool {
    lacks_extended_type(attr, opens)
}

fn lacks_extended_type(attr: &Attr, opens: impl Fn(&Attr) -> bool) -> bool {
    let flags = flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
    let cycles = |config| Attr { kind: event_type::HARDWARE, config, flags, ..Attr::default() };
    let pmu = extended_type(attr);
    pmu != 0 && !opens(&cycles(pmu)) && opens(&cycles(0))
}

/// A kernel calls bits that it does not know invalid. It has other words for what it merely cannot do.
fn is_invalid(attr: &Attr) -> bool {
    sys::open_event(attr, 0, -1, None, 0).is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
}

fn lacking(is_invalid: impl Fn(&Attr) -> bool) -> Vec<&'static Optional> {
    let is_lacking = |optional: &&Optional| {
        let flags = flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        let mut probe = Attr::software(software::DUMMY, flags);
        (optional.add)(&mut probe);
        if probe.branch_sample_type != 0 {
            probe.sample_type |= field::BRANCH_STACK;
            probe.branch_sample_type |= branch::USER | branch::ANY;
        }
        is_invalid(&probe)
    };
    OPTIONAL.iter().filter(is_lacking).collect()
}

fn remove_one(attr: &mut Attr, lacking: &[&Optional]) -> Option<&'static str> {
    let before = attr.clone();
    let removed = lacking.iter().find(|optional| {
        (optional.remove)(attr);
        *attr != before
    });
    removed.map(|optional| optional.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_loses_only_what_it_lacks() {
        // Linux 5.4, by the last bit that it knows in each word.
        let is_invalid = |attr: &Attr| {
            attr.flags >= flag::AUX_OUTPUT << 1
                || attr.read_format >= read_format::GROUP << 1
                || attr.sample_type >= field::PHYS_ADDR << 1
        };
        let mut attr = Attr {
            flags: flag::MMAP2 | flag::KSYMBOL | flag::BUILD_ID | flag::INHERIT,
            read_format: read_format::ID | read_format::LOST,
            sample_type: field::IP | field::WEIGHT_STRUCT,
            ..Attr::default()
        };
        let lacking = lacking(is_invalid);
        while is_invalid(&attr) {
            remove_one(&mut attr, &lacking).unwrap();
        }
        let expected =
            (flag::MMAP2 | flag::KSYMBOL | flag::INHERIT, read_format::ID, field::IP | field::WEIGHT);
        assert_eq!((attr.flags, attr.read_format, attr.sample_type), expected);
    }

    #[test]
    fn a_pmus_type_is_dropped_only_where_the_kernel_knows_no_such_thing() {
        let attr = Attr { kind: event_type::HARDWARE, config: 10 << 32 | 1, ..Attr::default() };
        assert!(lacks_extended_type(&attr, |probe| probe.config >> 32 == 0));
        assert!(!lacks_extended_type(&attr, |_| true));
        assert!(!lacks_extended_type(&attr, |_| false));
    }

    #[test]
    fn precision_falls_before_cycles_give_way_to_a_clock() {
        let mut event = Event { most_precise: true, ..Event::default() };
        set_precision(&mut event.attr, 3);
        let fallbacks = Fallbacks::new(true);
        for expected in [2, 1, 0] {
            fallbacks.next(&mut event, libc::ENOENT).unwrap();
            assert_eq!((event.attr.kind, event.attr.precise_ip()), (event_type::HARDWARE, expected));
        }
        fallbacks.next(&mut event, libc::ENOENT).unwrap();
        assert_eq!(event.name, "cpu-clock:ppp");
    }
}
