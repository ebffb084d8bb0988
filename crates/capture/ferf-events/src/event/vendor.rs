//! Vendors' names for the events of a core, from the JSON tables that Intel and Arm publish.
//!
//! Intel's folder has a `mapfile.csv` that names the table of each CPU. Each of Arm's tables states its own `cpuid`.

use std::path::Path;

use serde_json::Value;

use super::{Catalog, Pmu, names};
use crate::{files, values};

/// Names the folder of tables.
pub const TABLES: &str = "FERF_EVENT_TABLES";

#[derive(Debug, Clone)]
pub struct VendorEvent {
    /// In lower case, as perf lists it.
    pub name: String,
    /// In the PMU's own terms: `event=0xc4,umask=0x20`.
    pub encoding: String,
    pub description: String,
}

/// The events of each core's PMU, in the order of the catalog. The error says what is wrong with the folder.
pub(super) fn load(folder: &Path, catalog: &Catalog, cpu_id: &str) -> Result<Vec<Vec<VendorEvent>>, String> {
    if let Err(error) = folder.read_dir() {
        return Err(format!("cannot read {}: {error}", folder.display()));
    }
    let of_core = |pmu: &Pmu| match files::text(folder.join("mapfile.csv")) {
        Some(map) => {
            intel_table(&map, cpu_id, &pmu.name).map_or(Ok(Vec::new()), |name| intel(&folder.join(name)))
        }
        None => {
            let midr = catalog.midr(pmu.cpus.as_ref().and_then(|cpus| cpus.iter().next()).unwrap_or(0));
            midr.map_or(Ok(Vec::new()), |midr| arm(folder, midr))
        }
    };
    let tables = catalog.cores().map(of_core).collect::<Result<Vec<_>, _>>()?;
    if tables.iter().all(Vec::is_empty) {
        return Err(format!(
            "{} has no table for this CPU ({cpu_id}); it should be a copy of github.com/intel/perfmon or \
             github.com/ARM-software/data",
            folder.display()
        ));
    }
    Ok(tables)
}

/// Such as `GenuineIntel-6-55-4`. As in perf, `PERF_CPUID` overrides it.
pub(super) fn cpu_id() -> String {
    let of_this_machine = || {
        let info = files::text("/proc/cpuinfo")?;
        let number = |key| files::value(&info, key)?.parse::<u32>().ok();
        let vendor = files::value(&info, "vendor_id")?;
        Some(format!("{vendor}-{}-{:X}-{:X}", number("cpu family")?, number("model")?, number("stepping")?))
    };
    std::env::var("PERF_CPUID").ok().or_else(of_this_machine).unwrap_or_else(|| "no x86 id".into())
}

fn read_json(path: &Path) -> Result<Value, String> {
    let file = files::open_regular(path).ok_or_else(|| format!("cannot read {}", path.display()))?;
    serde_json::from_reader(std::io::BufReader::new(file))
        .map_err(|error| format!("{} is not JSON: {error}", path.display()))
}

/// The path of the table for one kind of core. The columns are the CPU, a version, the path, the kind of table, two
/// ids and the core's role.
fn intel_table<'a>(map: &'a str, cpu_id: &str, pmu: &str) -> Option<&'a str> {
    let without_stepping = Vec::from_iter(cpu_id.split('-').take(3)).join("-");
    map.lines().find_map(|line| {
        let columns = Vec::from_iter(line.split(',').map(str::trim));
        let (cpu, path, pmu_of_table) = match columns[..] {
            [cpu, _, path, "core", ..] => (cpu, path, "cpu"),
            [cpu, _, path, "hybridcore", _, _, "Core", ..] => {
                (cpu, path, if pmu == "cpu" { pmu } else { "cpu_core" })
            }
            [cpu, _, path, "hybridcore", _, _, "Atom", ..] => (cpu, path, "cpu_atom"),
            [cpu, _, path, "hybridcore", _, _, "LowPower_Atom", ..] => (cpu, path, "cpu_lowpower"),
            _ => return None,
        };
        let is_this_cpu = names::matches(cpu, cpu_id) || names::matches(cpu, &without_stepping);
        (is_this_cpu && pmu_of_table == pmu).then(|| path.trim_start_matches('/'))
    })
}

fn intel(path: &Path) -> Result<Vec<VendorEvent>, String> {
    let table = read_json(path)?;
    let events = table.get("Events").unwrap_or(&table).as_array();
    let events = events.ok_or_else(|| format!("{} has no list of events", path.display()))?;
    Ok(events.iter().filter_map(intel_event).collect())
}

/// `None` for an event that needs a register for which the kernel has no term.
fn intel_event(event: &Value) -> Option<VendorEvent> {
    // Where there are alternatives, such as `0xB7, 0xBB`, the kernel finds the second by itself.
    let number = |key: &str| {
        let first = event[key].as_str().and_then(|text| text.split(',').next());
        first.and_then(|text| values::integer(&text.trim().to_lowercase()).ok()).unwrap_or(0)
    };
    let name = event["EventName"].as_str()?.to_lowercase();
    // The tables give the fixed counters no real code. These two have one, which any counter can count.
    let (code, umask) = match (number("EventCode"), number("UMask")) {
        (0, _) if name == "inst_retired.any" => (0xc0, 0),
        (0, _) if name.starts_with("cpu_clk_unhalted.thread") || name == "cpu_clk_unhalted.core" => (0x3c, 0),
        (code, umask) => (code, umask | number("UMaskExt") << 8),
    };
    let register = match number("MSRIndex") {
        0 => "",
        0x1a6 | 0x1a7 => "offcore_rsp",
        0x3f6 => "ldlat",
        0x3f7 => "frontend",
        _ => return None,
    };
    let terms = [
        ("umask", umask),
        ("cmask", number("CounterMask")),
        ("inv", number("Invert")),
        ("edge", number("EdgeDetect")),
        ("any", number("AnyThread")),
        ("eq", number("Equal")),
        (register, number("MSRValue")),
        ("period", number("SampleAfterValue")),
    ];
    let given = terms.iter().filter(|(term, value)| !term.is_empty() && *value != 0);
    let encoding =
        given.fold(format!("event={code:#x}"), |text, (term, value)| format!("{text},{term}={value:#x}"));
    Some(VendorEvent {
        name,
        encoding,
        description: event["BriefDescription"].as_str().unwrap_or_default().into(),
    })
}

/// A table's `cpuid` is the implementer and the part number of `MIDR_EL1`, side by side.
fn arm(folder: &Path, midr: u64) -> Result<Vec<VendorEvent>, String> {
    let wanted = (midr >> 24 & 0xff) << 12 | (midr >> 4 & 0xfff);
    let folder = Some(folder.join("pmu")).filter(|inner| inner.is_dir()).unwrap_or(folder.to_owned());
    for name in files::names_in(&folder).iter().filter(|name| name.ends_with(".json")) {
        let table = read_json(&folder.join(name))?;
        if table["cpuid"].as_str().and_then(|id| values::integer(id).ok()) != Some(wanted) {
            continue;
        }
        let event = |event: &Value| {
            Some(VendorEvent {
                name: event["name"].as_str()?.to_lowercase(),
                encoding: format!("event={:#x}", event["code"].as_u64()?),
                description: event["description"].as_str().unwrap_or_default().into(),
            })
        };
        return Ok(table["events"].as_array().into_iter().flatten().filter_map(event).collect());
    }
    Ok(Vec::new())
}

#[cfg(test)]
mod tests {
    use crate::EventList;
    use crate::event::machine;
    use ferf_testkit::machines::{ALDER_LAKE, GRAVITON};

    /// Each event's name, `config` and `config1`, or the error.
    fn encode(
        sysfs: &[(&str, &str)],
        tables: &[(&str, &str)],
        text: &str,
    ) -> Result<Vec<(String, u64, u64)>, String> {
        let (folder, mut catalog) = machine(sysfs);
        tables.iter().for_each(|(name, json)| std::fs::write(folder.path().join(name), json).unwrap());
        catalog.load_tables(folder.path(), "GenuineIntel-6-97-2");
        let events = catalog.resolve(&EventList { text: text.into(), filters: Vec::new() });
        let events = events.map_err(|error| error.to_string())?;
        Ok(events.into_iter().map(|event| (event.name, event.attr.config, event.attr.config1)).collect())
    }

    const MAP: (&str, &str) = (
        "mapfile.csv",
        "GenuineIntel-6-55-[01234],V1,/other.json,core,,,\n\
         GenuineIntel-6-97,V1,/small.json,hybridcore,0x20,0x1,Atom\n\
         GenuineIntel-6-97,V1,/large.json,hybridcore,0x40,0x1,Core\n",
    );
    const SMALL: (&str, &str) =
        ("small.json", r#"{"Events": [{"EventName": "MADE.UP", "EventCode": "0x11", "UMask": "0x22"}]}"#);
    const LARGE: (&str, &str) = (
        "large.json",
        r#"[{"EventName": "MADE.UP", "EventCode": "0xAB, 0xAC", "UMask": "0x01", "MSRIndex": "0x3F6", "MSRValue": "0x80"}]"#,
    );

    #[test]
    fn each_kind_of_intel_core_has_its_own_code() {
        let expected =
            vec![("cpu_atom/MADE.UP/k".into(), 0x2211, 0), ("cpu_core/MADE.UP/k".into(), 0x1ab, 0x80)];
        assert_eq!(encode(ALDER_LAKE, &[MAP, SMALL, LARGE], "MADE.UP:k"), Ok(expected));
        assert!(
            encode(ALDER_LAKE, &[MAP, SMALL, LARGE], "made.op").unwrap_err().contains("did you mean made.up")
        );
    }

    #[test]
    fn a_faulty_folder_is_named() {
        let cut = encode(ALDER_LAKE, &[MAP, SMALL, ("large.json", "[{")], "MADE.UP").unwrap_err();
        assert!(cut.contains("large.json is not JSON"), "{cut}");
        assert!(encode(ALDER_LAKE, &[], "MADE.UP").unwrap_err().contains("no table for this CPU"));
    }

    #[test]
    fn an_arm_table_is_found_by_its_part_number() {
        let sysfs = [GRAVITON, &[("armv8_pmuv3_0/format/event", "config:0-15")]].concat();
        let tables = [
            ("a.json", r#"{"cpuid": "0x41d0c", "events": [{"code": 1, "name": "MADE_UP"}]}"#),
            ("b.json", r#"{"cpuid": "0x41d40", "events": [{"code": 16389, "name": "MADE_UP"}]}"#),
        ];
        assert_eq!(encode(&sysfs, &tables, "made_up"), Ok(vec![("made_up".into(), 0x4005, 0)]));
    }
}
