//! Chooses the events that sample loads and stores: Arm SPE, Intel PEBS or AMD IBS.

use std::ops::RangeInclusive;

use crate::Error;
use crate::error::Result;
use crate::event::{Catalog, Pmu};

/// perf's default for the shortest latency that is sampled, in cycles.
const USUAL_LATENCY: u32 = 30;
const IBS_LATENCIES: RangeInclusive<u32> = 128..=2048;

const NO_FACILITY: &str = "this machine cannot sample loads and stores. That needs one of these in \
    /sys/bus/event_source/devices, and virtual machines mostly have none:\n  \
    arm_spe_0, for Arm SPE: `modprobe arm_spe_pmu`, firmware that describes it, and on some cores `kpti=off`\n  \
    cpu/events/mem-loads, for Intel PEBS\n  \
    ibs_op, for AMD IBS, which the firmware may have turned off\n\
    Recordings from other machines can still be read here.";

/// What `mem record` was asked for.
#[derive(Debug, Clone, Default)]
pub struct MemoryRequest {
    /// The shortest latency that is sampled, in cycles.
    pub latency: Option<u32>,
    /// Whether user code and the kernel are to be told apart, or the kernel may not be sampled.
    pub excludes_some_code: bool,
    /// Whether Arm SPE is to record physical addresses, which takes the privilege of sampling the kernel.
    pub physical_addresses: bool,
}

/// One way to sample memory on this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryEvent {
    /// What `mem record -e` calls it.
    pub tag: &'static str,
    pub has_loads: bool,
    pub has_stores: bool,
    /// For `record -e`: one for each kind of core.
    pub events: Vec<String>,
}

impl Catalog {
    /// The ways that this machine has. It is an error to have none.
    pub fn memory_events(&self, request: &MemoryRequest) -> Result<Vec<MemoryEvent>> {
        let way = |tag, has_loads, has_stores, events| MemoryEvent { tag, has_loads, has_stores, events };
        let latency = request.latency.unwrap_or(USUAL_LATENCY);
        let traced = |filters: &str| {
            let physical = if request.physical_addresses { ",pa_enable=1" } else { "" };
            self.spe_pmus().map(|pmu| format!("{}/ts_enable=1{physical},{filters}/", pmu.name)).collect()
        };
        let having = |event: &'static str| self.cores().filter(move |pmu| pmu.event(event).is_some());
        let precise_loads = |pmu: &Pmu| match (&pmu.name, pmu.event("mem-loads-aux")) {
            // From Sapphire Rapids on, loads have their data source only in a group with this event.
            (name, Some(_)) => format!("{{{name}/mem-loads-aux/,{name}/mem-loads,ldlat={latency}/}}:P"),
            (name, None) => format!("{name}/mem-loads,ldlat={latency}/P"),
        };
        let ibs = self.pmus.iter().filter(|pmu| pmu.name == "ibs_op").map(|pmu| ibs_event(pmu, request));

        let mut ways = vec![
            way("spe-load", true, false, traced(&format!("load_filter=1,min_latency={latency}"))),
            way("spe-store", false, true, traced("store_filter=1")),
            way(
                "spe-ldst",
                true,
                true,
                traced(&format!("load_filter=1,store_filter=1,min_latency={latency}")),
            ),
            way("ldlat-loads", true, false, having("mem-loads").map(precise_loads).collect()),
            way(
                "ldlat-stores",
                false,
                true,
                having("mem-stores").map(|pmu| format!("{}/mem-stores/P", pmu.name)).collect(),
            ),
            way("mem-ldst", true, true, ibs.collect::<Result<_>>()?),
        ];
        ways.retain(|way| !way.events.is_empty());
        if ways.is_empty() { Err(Error::new(NO_FACILITY)) } else { Ok(ways) }
    }
}

fn ibs_event(pmu: &Pmu, request: &MemoryRequest) -> Result<String> {
    let can_filter = pmu.capabilities().iter().any(|(name, value)| name == "ldlat" && value == "1");
    let latency = match request.latency.unwrap_or(0) {
        0 if !can_filter => None,
        latency if can_filter && (latency == 0 || IBS_LATENCIES.contains(&latency)) => {
            Some(format!("ldlat={latency}"))
        }
        _ if can_filter => return Err(Error::usage("--ldlat: IBS takes from 128 to 2048 cycles")),
        _ => return Err(Error::usage("--ldlat: IBS can choose by latency only from Zen 5 on")),
    };
    // The hardware cannot tell user code from the kernel, but newer kernels do it afterwards.
    let filter =
        (request.excludes_some_code && pmu.format("swfilt").is_some()).then(|| "swfilt=1".to_owned());
    Ok(format!("ibs_op/{}/", Vec::from_iter(latency.into_iter().chain(filter)).join(",")))
}

impl MemoryEvent {
    /// The events of `ways` that sample just these operations, in as few ways as possible.
    pub fn choose(ways: &[MemoryEvent], loads: bool, stores: bool) -> Result<Vec<String>> {
        let find = |loads, stores| ways.iter().find(|way| (way.has_loads, way.has_stores) == (loads, stores));
        let chosen = match find(loads, stores) {
            Some(way) => vec![way],
            None if loads && stores => find(true, false).into_iter().chain(find(false, true)).collect(),
            None => {
                let what = if loads { "loads" } else { "stores" };
                return Err(Error::new(format_args!(
                    "this machine cannot sample {what} alone; leave out -t and -e"
                )));
            }
        };
        Ok(chosen.into_iter().flat_map(|way| way.events.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EventList;
    use crate::event::machine;
    use ferf_testkit::machines::*;

    /// Each event that would be opened: its type and its three words of configuration.
    fn opened(
        files: &[(&str, &str)],
        request: &MemoryRequest,
        loads: bool,
        stores: bool,
    ) -> Result<Vec<String>> {
        let (_folder, catalog) = machine(files);
        let mut lines = Vec::new();
        for text in MemoryEvent::choose(&catalog.memory_events(request)?, loads, stores)? {
            for event in catalog.resolve(&EventList { text, filters: Vec::new() })? {
                let (attr, indent) = (event.attr, if event.is_member { "+ " } else { "" });
                lines.push(format!(
                    "{indent}{} {:#x} {} {}",
                    attr.kind, attr.config, attr.config1, attr.config2
                ));
            }
        }
        Ok(lines)
    }

    #[test]
    fn each_machine_gets_its_own_facility() {
        let usual = MemoryRequest { physical_addresses: true, ..MemoryRequest::default() };
        let both = |files| opened(files, &usual, true, true).unwrap();
        assert_eq!(both(GRAVITON), ["9 0x600000003 0 30"]);
        assert_eq!(both(SKYLAKE), ["4 0x1cd 30 0", "4 0x82d0 0 0"]);
        assert_eq!(
            both(ALDER_LAKE),
            ["10 0x5d0 30 0", "4 0x8203 0 0", "+ 4 0x1cd 30 0", "10 0x6d0 0 0", "4 0x2cd 0 0"]
        );
        assert_eq!([both(ZEN_3), both(ZEN_5)], [["11 0x0 0 0"]; 2]);
    }

    #[test]
    fn operations_and_latency_are_chosen() {
        let slow = MemoryRequest { latency: Some(200), excludes_some_code: true, physical_addresses: false };
        assert_eq!(opened(GRAVITON, &slow, true, false).unwrap(), ["9 0x200000001 0 200"]);
        assert_eq!(opened(GRAVITON, &slow, false, true).unwrap(), ["9 0x400000001 0 0"]);
        assert_eq!(opened(SKYLAKE, &slow, true, false).unwrap(), ["4 0x1cd 200 0"]);
        assert_eq!(opened(ZEN_5, &slow, true, true).unwrap(), ["11 0x0 200 1"]);
    }

    #[test]
    fn what_a_machine_lacks_is_named() {
        let refusal = |files, latency, stores| {
            opened(files, &MemoryRequest { latency, ..MemoryRequest::default() }, true, stores)
                .unwrap_err()
                .to_string()
        };
        assert!(
            ["arm_spe_pmu", "PEBS", "ibs_op"]
                .iter()
                .all(|word| refusal(VIRTUAL_MACHINE, None, true).contains(word))
        );
        assert!(refusal(ZEN_3, None, false).contains("loads alone"));
        assert!(refusal(ZEN_3, Some(200), true).contains("Zen 5"));
        assert!(refusal(ZEN_5, Some(30), true).contains("128 to 2048"));
        assert!(refusal(GRAVITON, Some(5000), true).contains("at most 0xfff"));
    }
}
