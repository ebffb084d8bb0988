//! Sets up Arm SPE, whose records arrive as a hardware trace.

use ferf_data::attr::sample_type as field;
use ferf_data::trace_kind;

use crate::error::Result;
use crate::event::{Catalog, Event, Pmu};
use crate::target::Target;
use crate::{AuxTrace, Error, Options, values};

/// For a driver that does not say how short the period may be.
const SAFE_PERIOD: u64 = 4096;
/// Starts the description of each CPU.
const CPU_MAGIC: u64 = 0x1010_1010_1010_1010;

fn capability(pmu: &Pmu, name: &str) -> Option<u64> {
    values::integer(&pmu.capabilities().into_iter().find(|known| known.0 == name)?.1).ok()
}

/// `options` with all that a trace implies, if they ask for one of SPE.
pub fn complete(options: &Options, target: &Target, catalog: &Catalog) -> Result<Options> {
    let mut options = options.clone();
    if catalog.spe_pmus().next().is_none() {
        return Ok(options);
    }
    let events = catalog.resolve_all(&options.events)?;
    let mut traced =
        events.iter().filter_map(|event| catalog.spe_pmus().find(|pmu| pmu.kind == event.attr.kind));
    let Some(first) = traced.next() else { return Ok(options) };
    if traced.any(|pmu| pmu.kind == first.kind) {
        return Err(Error::usage(format_args!(
            "{} can serve only one event; give all its terms in one -e",
            first.name
        )));
    }

    let cpus = if target.is_per_thread() { &target.online } else { &target.cpus };
    let mut info = vec![2, 4, first.kind.into(), cpus.len() as u64];
    for &cpu in cpus {
        let pmu = catalog.spe_pmus().find(|pmu| pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu)));
        let [period, filter] = ["min_interval", "event_filter"].map(|name| capability(pmu?, name));
        let (midr, kind) = (catalog.midr(cpu).unwrap_or(0), pmu.map_or(u64::MAX, |pmu| pmu.kind.into()));
        info.extend([CPU_MAGIC, cpu as u64, 4, midr, kind, period.unwrap_or(0), filter.unwrap_or(0)]);
    }
    options.aux_trace = Some(AuxTrace { event_type: first.kind, format: trace_kind::ARM_SPE, info });
    // A CPU's trace holds many threads, and records name theirs only on some kernels.
    options.switch_events |= !target.is_per_thread();
    Ok(options)
}

/// Gives each event of SPE its period and fields.
pub fn prepare(events: &mut [Event], options: &Options, target: &Target, catalog: &Catalog) -> Result<()> {
    for event in events.iter_mut() {
        let Some(pmu) = catalog.spe_pmus().find(|pmu| pmu.kind == event.attr.kind) else { continue };
        if options.frequency.is_some() || event.terms.frequency.is_some() {
            return Err(Error::usage(format_args!(
                "Arm SPE samples one operation in so many, not at a frequency; use -c or {}/period=N/",
                pmu.name
            )));
        }
        event.writes_trace = true;
        event.terms.suggested_period = Some(capability(pmu, "min_interval").unwrap_or(SAFE_PERIOD));
        event.attr.sample_type |= field::DATA_SRC;
        if pmu.has_set(&event.attr, "pa_enable") {
            event.attr.sample_type |= field::PHYS_ADDR;
        }
        // Only timestamps tell which thread was on a CPU.
        if !target.is_per_thread() && !event.terms.own.iter().any(|term| term == "ts_enable") {
            pmu.set(&mut event.attr, "ts_enable");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ferf_data::attr::flag;

    use super::*;
    use crate::target::{ANY, Scope};
    use crate::{EventList, Frequency, configure};
    use ferf_testkit::machines::{GRAVITON, MIXED_ARM, sysfs};

    fn plan(
        files: &[(&str, &str)],
        text: &str,
        cpus: &[i32],
        options: Options,
    ) -> Result<(Options, Vec<Event>)> {
        let folder = sysfs(files);
        let catalog = Catalog::at(folder.path());
        let target =
            Target { scope: Scope::Command, threads: Vec::new(), cpus: cpus.to_vec(), online: vec![0, 1] };
        let events = vec![EventList { text: text.into(), filters: Vec::new() }];
        let options = complete(&Options { events, ..options }, &target, &catalog)?;
        configure::events(&options, &target, &catalog, &|_| {}).map(|events| (options, events))
    }

    #[test]
    fn a_trace_of_each_cpu_has_timestamps_and_context_switches() {
        let (options, events) = plan(GRAVITON, "arm_spe/pa_enable/", &[0, 1], Options::default()).unwrap();
        let [traced, tracking] = &events[..] else { panic!("{events:?}") };
        assert_eq!((traced.attr.kind, traced.attr.config, traced.attr.sample_period), (9, 0b11, 1024));
        assert!(traced.writes_trace && !traced.attr.has(flag::FREQ | flag::MMAP));
        let shared = field::IP | field::TID | field::TIME | field::CPU | field::IDENTIFIER;
        assert_eq!(traced.attr.sample_type, shared | field::DATA_SRC | field::PHYS_ADDR);
        assert_eq!(tracking.attr.sample_type, shared);
        assert!(
            tracking.is_dummy() && tracking.attr.has(flag::CONTEXT_SWITCH) && tracking.attr.has(flag::MMAP)
        );
        let cpu = |number| [CPU_MAGIC, number, 4, 0x411f_d401, 9, 1024, 0x68aa];
        assert_eq!(options.aux_trace.unwrap().info, [&[2, 4, 9, 2][..], &cpu(0), &cpu(1)].concat());
    }

    #[test]
    fn what_the_user_says_stays() {
        let counted = Options { period: Some(5000), ..Options::default() };
        let (_, events) = plan(GRAVITON, "arm_spe_0/ts_enable=0/", &[0, 1], counted).unwrap();
        assert_eq!((events[0].attr.config, events[0].attr.sample_period), (0, 5000));

        let (_, events) = plan(GRAVITON, "arm_spe//", &[ANY], Options::default()).unwrap();
        assert_eq!(events[0].attr.config, 0);
        assert!(
            events.iter().all(|event| !event.attr.samples(field::TIME | field::CPU)
                && !event.attr.has(flag::CONTEXT_SWITCH))
        );
    }

    #[test]
    fn each_kind_of_core_has_its_own_trace() {
        let (options, events) = plan(MIXED_ARM, "arm_spe//", &[0, 1, 2], Options::default()).unwrap();
        let periods = events.iter().filter(|event| event.writes_trace).map(|event| event.attr.sample_period);
        assert_eq!(Vec::from_iter(periods), [256, SAFE_PERIOD]);
        let info = options.aux_trace.unwrap().info;
        assert_eq!(Vec::from_iter(info[4..].chunks(7).map(|cpu| cpu[4])), [u64::MAX, 11, 12]);
    }

    #[test]
    fn what_the_hardware_cannot_do_is_refused() {
        let at_a_frequency = Options { frequency: Some(Frequency::Hertz(99)), ..Options::default() };
        let error = plan(GRAVITON, "arm_spe//", &[0], at_a_frequency).unwrap_err();
        assert!(error.to_string().contains("arm_spe_0/period=N/"));
        let error = plan(GRAVITON, "arm_spe/load_filter/,arm_spe/store_filter/", &[0], Options::default())
            .unwrap_err();
        assert!(error.to_string().contains("only one event"));
    }
}
