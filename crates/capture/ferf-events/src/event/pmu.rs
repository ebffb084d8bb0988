//! A PMU as sysfs describes it (Documentation/ABI/testing/sysfs-bus-event_source-devices*).

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ferf_data::attr::event_type;
use ferf_data::{Attr, CpuSet};

use super::libpfm;
use super::vendor::VendorEvent;
use crate::files::{names_in, number, text};

/// Files in `events` that describe another file's event.
const COMPANIONS: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// PMUs whose output is a hardware trace, by the start of their names.
const TRACERS: [&str; 6] = ["intel_pt", "intel_bts", "arm_spe", "cs_etm", "hisi_ptt", "vpa_dtl"];

#[derive(Debug, Clone)]
pub struct Pmu {
    pub name: String,
    /// The attributes' `type`.
    pub kind: u32,
    /// Where it counts, if not everywhere.
    pub cpus: Option<CpuSet>,
    /// Whether it is a CPU's own, and so counts the generic hardware events.
    pub is_core: bool,
    /// From the tables that the user has named, or else from libpfm4 when they are first needed.
    pub(super) vendor_events: OnceLock<Vec<VendorEvent>>,
    path: PathBuf,
}

impl Pmu {
    /// Every PMU, the cores' first.
    pub fn all(sysfs: &Path) -> Vec<Pmu> {
        let devices = sysfs.join("bus/event_source/devices");
        let read = |name: String| {
            let path = devices.join(&name);
            let (own, shared) = (text(path.join("cpus")), text(path.join("cpumask")));
            let is_core = name == "cpu" || own.is_some();
            let cpus = own.or(shared).and_then(|list| CpuSet::from_list(&list));
            let kind = number(path.join("type"))?;
            Some(Pmu { name, kind, cpus, is_core, vendor_events: Vec::new().into(), path })
        };
        let mut pmus: Vec<_> = names_in(&devices).into_iter().filter_map(read).collect();
        if !pmus.iter().any(|pmu| pmu.is_core) {
            // So that `cpu/cycles/` means the same in a virtual machine, and can fall back to a clock.
            let path = devices.join("cpu");
            pmus.push(Pmu {
                name: "cpu".into(),
                kind: event_type::RAW,
                cpus: None,
                is_core: true,
                vendor_events: Vec::new().into(),
                path,
            });
        }
        pmus.sort_by(|a, b| (!a.is_core, &a.name).cmp(&(!b.is_core, &b.name)));
        pmus
    }

    /// Whether `name` means this PMU. `imc` means `uncore_imc_0`, `uncore_imc_1` and so on.
    pub fn answers_to(&self, name: &str) -> bool {
        let family = self.name.trim_end_matches(|c: char| c.is_ascii_digit());
        let family = if family.len() < self.name.len() { family.trim_end_matches('_') } else { family };
        let names = [&self.name, family].into_iter();
        names.flat_map(|own| [own, own.trim_start_matches("uncore_")]).any(|own| super::matches(name, own))
    }

    pub fn is_tracer(&self) -> bool {
        TRACERS.iter().any(|tracer| self.name.starts_with(tracer))
    }

    pub fn event_names(&self) -> Vec<String> {
        let mut names = names_in(&self.path.join("events"));
        names.retain(|name| !COMPANIONS.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    /// The terms that one of its named events stands for.
    pub fn event(&self, name: &str) -> Option<String> {
        if let Some(name) = self.event_names().into_iter().find(|known| known.eq_ignore_ascii_case(name)) {
            return text(self.path.join("events").join(name));
        }
        if super::generic::find(name).is_some() {
            return None;
        }
        let event = self.vendor_events().iter().find(|event| event.name.eq_ignore_ascii_case(name))?;
        Some(event.encoding.clone())
    }

    /// Has [`Pmu::vendor_events`] ask libpfm4.
    pub(super) fn use_libpfm(&mut self) {
        if self.is_core && self.path.exists() {
            self.vendor_events.take();
        }
    }

    /// The events that the CPU's vendor has named.
    pub fn vendor_events(&self) -> &[VendorEvent] {
        self.vendor_events.get_or_init(|| {
            // Arm's PMUs have types of their own, and also take raw events.
            let is_ours =
                |kind| kind == self.kind || kind == event_type::RAW && !self.name.starts_with("cpu");
            let mut events =
                Vec::from_iter(libpfm::events().iter().filter(|it| is_ours(it.0)).map(|it| it.1.clone()));
            // The architecture's events come before the model's, which may refine them.
            events.reverse();
            events.sort_by(|one, other| one.name.cmp(&other.name));
            events.dedup_by(|one, other| one.name == other.name);
            events
        })
    }

    pub fn term_names(&self) -> Vec<String> {
        names_in(&self.path.join("format"))
    }

    /// Where a term's bits go: `config:0-7,32-35`.
    pub fn format(&self, term: &str) -> Option<String> {
        text(self.path.join("format").join(term))
    }

    /// Sets a term to 1, if the PMU has it.
    pub fn set(&self, attr: &mut Attr, term: &str) {
        let _ = self.format(term).map(|format| place(attr, &format, 1));
    }

    /// Whether it has this term, and `attr` gives it a value other than 0.
    pub fn has_set(&self, attr: &Attr, term: &str) -> bool {
        let mut cleared = attr.clone();
        self.format(term).is_some_and(|format| place(&mut cleared, &format, 0).is_ok() && cleared != *attr)
    }

    /// The bits of `config` that hold a term.
    pub fn mask(&self, term: &str) -> u64 {
        let mut attr = Attr::default();
        // The value is too large, but every bit is set before that is found.
        let _ = self.format(term).map(|format| place(&mut attr, &format, u64::MAX));
        attr.config
    }

    /// The text of a file in its folder.
    pub fn file(&self, name: &str) -> Option<String> {
        text(self.path.join(name))
    }

    pub fn capabilities(&self) -> Vec<(String, String)> {
        let folder = self.path.join("caps");
        names_in(&folder)
            .into_iter()
            .filter_map(|name| Some((name.clone(), text(folder.join(name))?)))
            .collect()
    }
}

/// The field that `config`, `config1` and so on name.
pub(super) fn config_field<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.config1),
        "config2" => Some(&mut attr.config2),
        "config3" => Some(&mut attr.config3),
        "config4" => Some(&mut attr.config4),
        _ => None,
    }
}

/// Spreads `value` over the bits that `format` lists, from the lowest up.
pub(super) fn place(attr: &mut Attr, format: &str, mut value: u64) -> Result<(), String> {
    let unreadable = || format!("has the format `{format}`, which ferf cannot read");
    let (field, bits) = format.split_once(':').ok_or_else(unreadable)?;
    let field = config_field(attr, field).ok_or_else(unreadable)?;
    let bits =
        CpuSet::from_list(bits).filter(|bits| bits.iter().all(|bit| bit < 64)).ok_or_else(unreadable)?;
    for bit in bits.iter() {
        super::set(field, 1 << bit, value & 1 == 1);
        value >>= 1;
    }
    if value == 0 { Ok(()) } else { Err(format!("is at most {:#x}", (1u64 << bits.iter().count()) - 1)) }
}
