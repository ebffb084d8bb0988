//! An event's attributes, field by field, as `evlist -v` and `--header` list them.

use ferf_data::attr::{branch_type, event_type, flag, read_format, sample_type};
use ferf_data::{Attr, Header};
use ferf_tracepoint::Tracepoint;

use super::Hex;
use crate::local_pmus;

const HARDWARE: &str = "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS BRANCH_MISSES \
                        BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
const SOFTWARE: &str = "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN \
                        PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES";

/// perf lists sample fields in this order, which is not that of their bits.
const SAMPLE_FIELD_ORDER: &str = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER \
                                  STACK_USER IDENTIFIER REGS_INTR DATA_SRC WEIGHT PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE \
                                  CODE_PAGE_SIZE WEIGHT_STRUCT";

/// The name and value of the type, the config, and every other field that is not zero.
pub fn fields(attr: &Attr, header: &Header, tracepoint: Option<&Tracepoint>) -> Vec<(String, String)> {
    let mut list = Vec::new();
    let mut add = |name: &str, value: u64, text: &dyn Fn(u64) -> String| {
        if value != 0 {
            list.push((name.to_owned(), text(value)));
        }
    };
    let decimal = &|value: u64| value.to_string();
    let hex = &|value: u64| Hex(value).to_string();

    add("type", 1, &|_| with_name(attr.kind, type_name(attr.kind, header)));
    add("size", attr.size.into(), decimal);
    add("config", 1, &|_| with_name(Hex(attr.config), config_name(attr, header, tracepoint)));
    add("{ sample_period, sample_freq }", attr.sample_period, decimal);
    add("sample_type", attr.sample_type, &|bits| {
        let set = bit_names(bits, sample_type::NAMES);
        SAMPLE_FIELD_ORDER.split(' ').filter(|name| set.contains(name)).collect::<Vec<_>>().join("|")
    });
    add("read_format", attr.read_format, &|bits| bit_names(bits, read_format::NAMES).join("|"));
    for (&name, bit) in flag::NAMES.iter().zip(0..) {
        match 1 << bit {
            flag::PRECISE_IP_LOW => add("precise_ip", attr.precise_ip().into(), decimal),
            flag::PRECISE_IP_HIGH => {}
            _ => add(&name.to_lowercase(), attr.flags >> bit & 1, decimal),
        }
    }
    add("{ wakeup_events, wakeup_watermark }", attr.wakeup_events.into(), decimal);
    add("bp_type", attr.bp_type.into(), decimal);
    add("{ bp_addr, config1 }", attr.config1, hex);
    add("{ bp_len, config2 }", attr.config2, hex);
    add("branch_sample_type", attr.branch_sample_type, &|bits| bit_names(bits, branch_type::NAMES).join("|"));
    add("sample_regs_user", attr.sample_regs_user, hex);
    add("sample_stack_user", attr.sample_stack_user.into(), decimal);
    add("clockid", attr.clockid as u64, &|_| attr.clockid.to_string());
    add("sample_regs_intr", attr.sample_regs_intr, hex);
    add("aux_watermark", attr.aux_watermark.into(), decimal);
    add("sample_max_stack", attr.sample_max_stack.into(), decimal);
    add("aux_sample_size", attr.aux_sample_size.into(), decimal);
    add("sig_data", attr.sig_data, decimal);
    for (name, bit) in ["aux_start_paused", "aux_pause", "aux_resume"].into_iter().zip(0..) {
        add(name, (attr.aux_action >> bit & 1).into(), decimal);
    }
    list
}

/// The form of `--header` and `-D`: each field as `, name = value`.
pub fn description(attr: &Attr, header: &Header, tracepoint: Option<&Tracepoint>) -> String {
    fields(attr, header, tracepoint).iter().map(|(name, value)| format!(", {name} = {value}")).collect()
}

fn with_name(value: impl std::fmt::Display, name: Option<String>) -> String {
    name.map_or_else(|| value.to_string(), |name| format!("{value} ({name})"))
}

fn bit_names(bits: u64, names: &[&'static str]) -> Vec<&'static str> {
    names.iter().zip(0..).filter(|&(_, bit)| bits >> bit & 1 == 1).map(|(name, _)| *name).collect()
}

fn nth(names: &str, prefix: &str, index: u64) -> Option<String> {
    Some(format!("{prefix}{}", names.split(' ').nth(usize::try_from(index).ok()?)?))
}

fn type_name(kind: u32, header: &Header) -> Option<String> {
    match kind {
        event_type::RAW | 6.. => pmu_name(kind, header),
        _ => nth("HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT", "PERF_TYPE_", kind.into()),
    }
}

/// perf names a PMU only when this machine has one of that number. The name is then the recording's.
fn pmu_name(kind: u32, header: &Header) -> Option<String> {
    let local = local_pmus::by_type(kind)?;
    let recorded =
        header.features.pmus().iter().find(|(number, _)| *number == kind && kind != event_type::RAW);
    Some(recorded.map_or(local.name.clone(), |(_, name)| String::from_utf8_lossy(name).into_owned()))
}

fn config_name(attr: &Attr, header: &Header, tracepoint: Option<&Tracepoint>) -> Option<String> {
    let config = attr.config;
    let name = match attr.kind {
        event_type::SOFTWARE => return nth(SOFTWARE, "PERF_COUNT_SW_", config),
        event_type::TRACEPOINT => {
            return tracepoint.map(|format| format!("{}:{}", format.system(), format.name()));
        }
        event_type::HARDWARE => nth(HARDWARE, "PERF_COUNT_HW_", config & u64::from(u32::MAX)),
        event_type::HW_CACHE => cache_name(config),
        _ => return None,
    };
    match Some((config >> 32) as u32).filter(|&core| core != 0).and_then(|core| pmu_name(core, header)) {
        Some(pmu) => Some(format!("{pmu}/{}/", name.unwrap_or_else(|| format!("config={}", Hex(config))))),
        None => name,
    }
}

fn cache_name(config: u64) -> Option<String> {
    let cache = nth("L1D L1I LL DTLB ITLB BPU NODE", "PERF_COUNT_HW_CACHE_", config & 0xff)?;
    let operation = nth("READ WRITE PREFETCH", "PERF_COUNT_HW_CACHE_OP_", config >> 8 & 0xff)?;
    let result = nth("ACCESS MISS", "PERF_COUNT_HW_CACHE_RESULT_", config >> 16 & 0xff)?;
    Some(format!("{result} | {operation} | {cache}"))
}
