//! What the user has chosen for a report.

use ferf_report::Pattern;

use crate::TreeStyle;

/// Each field stands for an option of `perf report`.
#[derive(Default)]
pub struct Settings {
    pub symbol_filter: Option<Vec<u8>>,
    pub hides_unresolved: bool,
    pub percent_limit: f32,
    pub is_relative: bool,

    pub sort: Option<String>,
    /// The keys in place of `comm,dso,symbol`.
    pub default_sort: Option<String>,
    pub fields: Option<String>,
    pub is_hierarchy: bool,
    pub widths: Vec<usize>,
    pub separator: Option<Vec<u8>>,
    pub shows_samples: bool,
    pub shows_period: bool,
    pub shows_modes: bool,
    pub prefers_latency: bool,
    pub raw_trace: bool,
    pub nanoseconds: bool,
    pub time_quantum: u64,
    pub full_source_path: bool,
    pub quiet: bool,

    pub trees: TreeStyle,
    pub children: bool,
    pub is_inverted: bool,
    pub stitches_lbr: bool,
    pub parent: Option<Pattern>,
    pub needs_parent: bool,
    pub absorbing: Option<Pattern>,

    /// `None` shows the groups that were recorded.
    pub groups: Option<bool>,
    pub group_member: usize,
    pub skips_empty: bool,
    /// `None` goes by the recording.
    pub branches: Option<bool>,
    pub memory: bool,
}

impl Settings {
    /// What perf does when it is given no option.
    pub fn perfs() -> Settings {
        Settings { children: true, skips_empty: true, time_quantum: 100_000_000, ..Settings::default() }
    }
}
