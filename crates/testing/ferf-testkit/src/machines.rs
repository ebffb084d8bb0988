//! sysfs trees laid out like those of real machines. A path with no slash names a CPU and gives its
//! `MIDR_EL1`; the others are below `bus/event_source/devices`.

type Files = &'static [(&'static str, &'static str)];

/// Neoverse V1.
pub const GRAVITON: Files = &[
    ("armv8_pmuv3_0/type", "8"),
    ("armv8_pmuv3_0/cpus", "0-1"),
    ("arm_spe_0/type", "9"),
    ("arm_spe_0/cpumask", "0-1"),
    ("arm_spe_0/caps/min_interval", "1024"),
    ("arm_spe_0/caps/event_filter", "0x00000000000068aa"),
    ("arm_spe_0/format/ts_enable", "config:0"),
    ("arm_spe_0/format/pa_enable", "config:1"),
    ("arm_spe_0/format/pct_enable", "config:2"),
    ("arm_spe_0/format/jitter", "config:16"),
    ("arm_spe_0/format/branch_filter", "config:32"),
    ("arm_spe_0/format/load_filter", "config:33"),
    ("arm_spe_0/format/store_filter", "config:34"),
    ("arm_spe_0/format/event_filter", "config1:0-63"),
    ("arm_spe_0/format/min_latency", "config2:0-11"),
    ("cpu0", "0x00000000411fd401"),
    ("cpu1", "0x00000000411fd401"),
];

/// Three kinds of core, of which the smallest has no SPE.
pub const MIXED_ARM: Files = &[
    ("arm_spe_0/type", "11"),
    ("arm_spe_0/cpumask", "1"),
    ("arm_spe_0/caps/min_interval", "256"),
    ("arm_spe_0/format/ts_enable", "config:0"),
    ("arm_spe_1/type", "12"),
    ("arm_spe_1/cpumask", "2"),
    ("arm_spe_1/format/ts_enable", "config:0"),
];

pub const SKYLAKE: Files = &[
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu/events/mem-stores", "event=0xd0,umask=0x82"),
];

pub const ALDER_LAKE: Files = &[
    ("cpu_core/type", "4"),
    ("cpu_core/cpus", "0-3"),
    ("cpu_core/format/event", "config:0-7"),
    ("cpu_core/format/umask", "config:8-15"),
    ("cpu_core/format/ldlat", "config1:0-15"),
    ("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu_core/events/mem-loads-aux", "event=0x03,umask=0x82"),
    ("cpu_core/events/mem-stores", "event=0xcd,umask=0x2"),
    ("cpu_atom/type", "10"),
    ("cpu_atom/cpus", "4-7"),
    ("cpu_atom/format/event", "config:0-7"),
    ("cpu_atom/format/umask", "config:8-15"),
    ("cpu_atom/format/ldlat", "config1:0-15"),
    ("cpu_atom/events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"),
    ("cpu_atom/events/mem-stores", "event=0xd0,umask=0x6"),
];

/// Only the tracer.
pub const SKYLAKE_PT: Files = &[
    ("intel_pt/type", "8"),
    ("intel_pt/max_nonturbo_ratio", "26"),
    ("intel_pt/caps/mtc", "1"),
    ("intel_pt/caps/mtc_periods", "249"),
    ("intel_pt/caps/psb_cyc", "1"),
    ("intel_pt/caps/psb_periods", "3f"),
    ("intel_pt/caps/cycle_thresholds", "3fff"),
    ("intel_pt/format/pt", "config:0"),
    ("intel_pt/format/cyc", "config:1"),
    ("intel_pt/format/mtc", "config:9"),
    ("intel_pt/format/tsc", "config:10"),
    ("intel_pt/format/noretcomp", "config:11"),
    ("intel_pt/format/branch", "config:13"),
    ("intel_pt/format/mtc_period", "config:14-17"),
    ("intel_pt/format/cyc_thresh", "config:19-22"),
    ("intel_pt/format/psb_period", "config:24-27"),
];

/// Only the tracer, under an old kernel.
pub const BROADWELL_PT: Files = &[
    ("intel_pt/type", "6"),
    ("intel_pt/caps/mtc", "0"),
    ("intel_pt/caps/mtc_periods", "0"),
    ("intel_pt/caps/psb_cyc", "0"),
    ("intel_pt/format/tsc", "config:10"),
    ("intel_pt/format/noretcomp", "config:11"),
];

pub const ZEN_3: Files = &[
    ("cpu/type", "4"),
    ("ibs_fetch/type", "10"),
    ("ibs_op/type", "11"),
    ("ibs_op/format/cnt_ctl", "config:19"),
];

pub const ZEN_5: Files = &[
    ("cpu/type", "4"),
    ("ibs_op/type", "11"),
    ("ibs_op/caps/ldlat", "1"),
    ("ibs_op/format/ldlat", "config1:0-11"),
    ("ibs_op/format/swfilt", "config2:0"),
];

pub const VIRTUAL_MACHINE: Files = &[("software/type", "1"), ("msr/type", "9")];

/// Writes such a tree.
pub fn sysfs(files: &[(&str, &str)]) -> tempfile::TempDir {
    let sysfs = tempfile::tempdir().unwrap();
    for (file, contents) in files {
        let path = sysfs.path().join(match file.contains('/') {
            true => format!("bus/event_source/devices/{file}"),
            false => format!("devices/system/cpu/{file}/regs/identification/midr_el1"),
        });
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{contents}\n")).unwrap();
    }
    sysfs
}
