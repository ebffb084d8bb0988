//! The PMUs of the machine that we run on. A few of perf's formats depend on them, whoever made the recording.

use std::sync::LazyLock;

use ferf_data::attr::event_type;

pub struct Pmu {
    kind: u32,
    pub name: String,
}

static PMUS: LazyLock<Vec<Pmu>> = LazyLock::new(|| {
    let entries = std::fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().flatten();
    let mut pmus: Vec<Pmu> = entries
        .filter_map(|entry| {
            let kind = std::fs::read_to_string(entry.path().join("type")).ok()?.trim().parse().ok()?;
            let name = entry.file_name().into_string().ok()?;
            Some(Pmu { kind, name })
        })
        .collect();
    // A machine without counters still calls raw events' PMU `cpu`.
    pmus.push(Pmu { kind: event_type::RAW, name: "cpu".to_owned() });
    pmus
});

pub fn by_type(kind: u32) -> Option<&'static Pmu> {
    PMUS.iter().find(|pmu| pmu.kind == kind)
}
