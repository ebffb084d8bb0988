//! Sets up Intel PT, whose packets arrive as a hardware trace.

use ferf_data::attr::flag;
use ferf_data::sideband::TimeConversion;
use ferf_data::{Attr, trace_kind};

use crate::error::Result;
use crate::event::intel_pt::{CYC_THRESHOLD, MTC_PERIOD, PMU, PSB_PERIOD, capability, choices};
use crate::event::{Catalog, Event, Pmu, set};
use crate::target::{Scope, Target};
use crate::{AuxTrace, Error, Options, sys};

/// The place of the clock's shift, multiplier, zero and presence in the description of the trace.
const CLOCK_WORDS: std::ops::Range<usize> = 1..5;

fn pmu(catalog: &Catalog) -> Option<&Pmu> {
    catalog.pmus.iter().find(|pmu| pmu.name == PMU)
}

fn check_terms(pmu: &Pmu, attr: &Attr) -> Result<()> {
    for term @ [name, ..] in [CYC_THRESHOLD, MTC_PERIOD, PSB_PERIOD] {
        let (mask, mut valid) = (pmu.mask(name), choices(pmu, term));
        let value = (attr.config & mask) >> (mask.trailing_zeros() % 64);
        if valid.first() != Some(&0) {
            valid.insert(0, 0);
        }
        if !valid.contains(&value) {
            let valid = Vec::from_iter(valid.iter().map(u64::to_string)).join(", ");
            return Err(Error::usage(format_args!(
                "this CPU's {PMU} has no {name} {value}; choose among {valid}"
            )));
        }
    }
    Ok(())
}

/// The numerator and denominator of the timestamp counter's rate over the crystal's.
fn crystal_ratio() -> [u64; 2] {
    #[cfg(target_arch = "x86_64")]
    if std::arch::x86_64::__cpuid(0).eax >= 0x15 {
        let leaf = std::arch::x86_64::__cpuid(0x15);
        return [leaf.ebx.into(), leaf.eax.into()];
    }
    [0, 0]
}

/// `options` with all that a trace implies, if they ask for one of PT.
pub fn complete(mut options: Options, target: &Target, catalog: &Catalog) -> Result<Options> {
    let Some(pmu) = pmu(catalog) else { return Ok(options) };
    let events = catalog.resolve_all(&options.events)?;
    let mut traced = events.iter().filter(|event| event.attr.kind == pmu.kind);
    let Some(Event { attr, .. }) = traced.next() else { return Ok(options) };
    if traced.next().is_some() {
        return Err(Error::usage(format_args!(
            "{PMU} can serve only one event; give all its terms in one -e"
        )));
    }
    if options.clock.is_some() {
        return Err(Error::usage("Intel PT tells time by the timestamp counter alone; leave out -k"));
    }
    check_terms(pmu, attr)?;

    let (has_times, is_per_cpu) = (pmu.has_set(attr, "tsc"), !target.is_per_thread());
    let sees_all_cpus = sys::is_privileged() || sys::setting("perf_event_paranoid").is_some_and(|it| it <= 0);
    let traces_kernel = options.all_kernel || !(attr.has(flag::EXCLUDE_KERNEL) || options.all_user);
    options.switch_events |= has_times && is_per_cpu;
    options.kernel_patches |= has_times && traces_kernel && sees_all_cpus;
    let switches = match target.scope {
        _ if !(has_times && is_per_cpu) => 0,
        Scope::Cpus => 3,
        _ => 2,
    };

    let mut info = vec![pmu.kind.into(); 1];
    info.resize(CLOCK_WORDS.end, 0);
    info.extend([pmu.mask("tsc"), pmu.mask("noretcomp"), switches]);
    info.extend([options.snapshot.is_some(), is_per_cpu].map(u64::from));
    info.extend([pmu.mask("mtc"), pmu.mask("mtc_period")]);
    info.extend(crystal_ratio());
    let nominal_ratio = pmu.file("max_nonturbo_ratio").and_then(|text| text.parse().ok()).unwrap_or(0);
    let filter_length = 0;
    info.extend([pmu.mask("cyc"), nominal_ratio, filter_length, capability(pmu, "event_trace").unwrap_or(0)]);
    options.aux_trace = Some(AuxTrace { event_type: pmu.kind, format: trace_kind::INTEL_PT, info });
    Ok(options)
}

/// Gives the event of PT what its terms cannot say.
pub fn prepare(events: &mut [Event], options: &Options, catalog: &Catalog) {
    let Some(pmu) = pmu(catalog) else { return };
    for Event { attr, .. } in events.iter_mut().filter(|event| event.attr.kind == pmu.kind) {
        attr.sample_period = 1;
        // Without it the driver ignores `branch`.
        pmu.set(attr, "pt");
        set(&mut attr.flags, flag::EXCLUDE_GUEST, catalog.guests_own_tracer());
        if options.snapshot.is_none() {
            attr.aux_watermark = u32::try_from(options.aux_size() / 4).unwrap_or(u32::MAX);
        }
    }
}

/// The words that describe a trace, now that the kernel has said how its clock runs.
pub fn with_clock(trace: &AuxTrace, clock: Option<&TimeConversion>) -> Vec<u64> {
    let mut info = trace.info.clone();
    if let (trace_kind::INTEL_PT, Some(clock), Some(words)) = (trace.format, clock, info.get_mut(CLOCK_WORDS))
    {
        words.copy_from_slice(&[clock.shift, clock.multiplier, clock.zero, (clock.multiplier != 0).into()]);
    }
    info
}

#[cfg(test)]
mod tests {
    use ferf_data::attr::sample_type as field;

    use super::*;
    use crate::target::ANY;
    use crate::{EventList, Snapshot, configure};
    use ferf_testkit::machines::{BROADWELL_PT, SKYLAKE_PT, sysfs};

    type Files<'a> = &'a [(&'a str, &'a str)];

    fn plan(files: Files, text: &str, cpu: i32, options: Options) -> Result<(AuxTrace, Vec<Event>)> {
        let folder = sysfs(files);
        let catalog = Catalog::at(folder.path());
        let target =
            Target { scope: Scope::Command, threads: Vec::new(), cpus: vec![cpu], online: vec![0, 1] };
        let events = vec![EventList { text: text.into(), filters: Vec::new() }];
        let options = complete(Options { events, ..options }, &target, &catalog)?;
        let events = configure::events(&options, &target, &catalog, &|_| {})?;
        Ok((options.aux_trace.unwrap(), events))
    }

    #[test]
    fn terms_change_the_defaults_that_the_hardware_allows() {
        for (files, text, config) in [
            (SKYLAKE_PT, "intel_pt//u", 0x300_e601),
            (SKYLAKE_PT, "intel_pt/cyc=1,cyc_thresh=1,mtc_period=0/u", 0x308_2603),
            (SKYLAKE_PT, "intel_pt/pt=0,tsc=0,mtc=0,noretcomp/u", 0x300_e801),
            (SKYLAKE_PT, "intel_pt/config=0x2000/u", 0x2001),
            (BROADWELL_PT, "intel_pt//u", 0x400),
        ] {
            assert_eq!(plan(files, text, 0, Options::default()).unwrap().1[0].attr.config, config, "{text}");
        }
    }

    #[test]
    fn a_trace_of_each_cpu_has_context_switches_and_a_clock() {
        let options = Options { aux_pages: Some(64), ..Options::default() };
        let (trace, events) = plan(SKYLAKE_PT, "intel_pt//u", 0, options).unwrap();
        let [traced, tracking] = &events[..] else { panic!("{events:?}") };
        assert!(traced.writes_trace && !traced.attr.has(flag::FREQ | flag::MMAP | flag::EXCLUDE_GUEST));
        assert_eq!(
            (traced.attr.sample_period, traced.attr.aux_watermark as usize),
            (1, 16 * sys::page_size())
        );
        let fields = field::IP | field::TID | field::TIME | field::CPU | field::IDENTIFIER;
        assert_eq!((traced.attr.sample_type, tracking.attr.sample_type), (fields, fields));
        assert!(tracking.attr.has(flag::CONTEXT_SWITCH) && tracking.attr.has(flag::MMAP));

        let clock = TimeConversion { shift: 31, multiplier: 7, zero: 9, short_counter: None };
        let info = with_clock(&trace, Some(&clock));
        assert_eq!(info[..12], [8, 31, 7, 9, 1, 0x400, 0x800, 2, 0, 1, 0x200, 0x3_c000]);
        assert_eq!(info[14..], [2, 26, 0, 0]);
    }

    #[test]
    fn snapshots_of_a_thread_need_no_switches_and_wake_nobody() {
        let options = Options { snapshot: Some(Snapshot::default()), ..Options::default() };
        let (trace, events) = plan(SKYLAKE_PT, "intel_pt//u", ANY, options).unwrap();
        assert_eq!(trace.info[7..10], [0, 1, 0]);
        assert_eq!(events[0].attr.aux_watermark, 0);
        assert!(events.iter().all(|event| !event.attr.has(flag::CONTEXT_SWITCH)));
    }

    #[test]
    fn what_the_hardware_cannot_do_is_refused() {
        let refusal = |files, text, options| plan(files, text, 0, options).unwrap_err().to_string();
        let text = refusal(SKYLAKE_PT, "intel_pt/mtc_period=4/", Options::default());
        assert!(text.ends_with("has no mtc_period 4; choose among 0, 3, 6, 9"), "{text}");
        assert!(
            refusal(SKYLAKE_PT, "intel_pt//u,intel_pt//k", Options::default()).contains("only one event")
        );
        let clocked = Options { clock: Some(libc::CLOCK_MONOTONIC), ..Options::default() };
        assert!(refusal(BROADWELL_PT, "intel_pt//", clocked).contains("-k"));
    }
}
