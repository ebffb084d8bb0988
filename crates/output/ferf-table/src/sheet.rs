//! The table of one event, or of one group of events, with its totals and its title.

use ferf_profile::Profile;
use ferf_report::{NONE, Rows, Sum, Table};

use crate::Settings;
use crate::layout::Layout;

/// One of a sheet's events.
pub struct Member {
    pub event: usize,
    pub samples: u64,
    /// Whether it has columns of its own.
    pub is_shown: bool,
    /// By [`Rows::slot`]: over all entries, and over those that the filters leave.
    pub totals: Vec<u64>,
    pub shown_totals: Vec<u64>,
}

pub struct Sheet {
    pub name: Vec<u8>,
    /// Whether perf speaks of "events".
    pub is_plural: bool,
    pub members: Vec<Member>,
    pub table: Table,
    pub has_call_chains: bool,
    is_relative: bool,
}

/// Events that share a table.
pub struct Group {
    pub events: Vec<usize>,
    /// `None` for a lone event, and for events that `--group` put together.
    name: Option<Vec<u8>>,
    is_plural: bool,
}

impl Group {
    /// What the events that are shown are called together.
    pub fn title(&self, profile: &Profile, is_shown: impl Fn(usize) -> bool) -> Vec<u8> {
        let shown = self.events.iter().filter(|&&event| is_shown(event));
        let list = Vec::from_iter(shown.map(|&event| &profile.measures()[event].name[..])).join(&b", "[..]);
        self.name.as_ref().map_or(list.clone(), |name| [&name[..], b" { ", &list, b" }"].concat())
    }
}

pub fn groups(profile: &Profile, wanted: Option<bool>) -> Vec<Group> {
    let header = profile.header();
    let names = profile.measures();
    let recorded = if profile.is_of_samples() { header.features.groups() } else { &[] };
    let is_forced = recorded.is_empty() && wanted.is_some_and(|wanted| wanted || header.file.is_some());
    let (mut groups, mut next) = (Vec::new(), 0);
    while next < names.len() {
        // This leader exists only to make the hardware count loads.
        let is_helper = names[next].name.windows(13).any(|part| part == b"mem-loads-aux");
        let (size, name) = match recorded.iter().find(|group| group.leader as usize == next && !is_helper) {
            Some(group) if group.name.is_empty() => (group.size as usize, Some(b"anon group".to_vec())),
            Some(group) => (group.size as usize, Some(group.name.clone())),
            None if is_forced && next == 0 => (names.len(), None),
            None => (1, None),
        };
        let taken = if wanted == Some(false) { 1 } else { size.clamp(1, names.len() - next) };
        let events = (next..next + taken).collect();
        groups.push(Group { events, name: name.filter(|_| taken > 1), is_plural: size > 1 });
        next += taken;
    }
    groups
}

pub fn sheets(profile: &Rows, layout: &Layout, settings: &Settings) -> Vec<Sheet> {
    let is_shown = |event: usize| !settings.skips_empty || profile.counts(event).samples != 0;
    let mut groups = groups(profile.profile(), settings.groups);
    groups.retain(|group| group.events.iter().any(|&event| is_shown(event)));
    let events = Vec::from_iter(groups.iter().map(|group| group.events.clone()));
    let sheet = |(group, table): (Group, Table)| {
        let member = |(index, &event): (usize, &usize)| {
            let (counts, [totals, shown_totals]) = (profile.counts(event), totals(profile, &table, index));
            let samples = if settings.is_relative { counts.shown_samples } else { counts.samples };
            Member { event, samples, is_shown: is_shown(event), totals, shown_totals }
        };
        Sheet {
            name: group.title(profile.profile(), is_shown),
            is_plural: group.is_plural,
            members: group.events.iter().enumerate().map(member).collect(),
            has_call_chains: layout.has_trees && profile.counts(group.events[0]).has_stacks,
            table,
            is_relative: settings.is_relative,
        }
    };
    groups.into_iter().zip(profile.tables(&events, &layout.order, layout.jobs)).map(sheet).collect()
}

fn totals(profile: &Rows, table: &Table, member: usize) -> [Vec<u64>; 2] {
    let mut totals = [(); 2].map(|()| vec![0u64; profile.slot_count()]);
    let mut entries =
        Vec::from_iter((0..table.len()).map(|line| table.line(line)[member]).filter(|&entry| entry != NONE));
    // In the order in which they are stored, they are read several times sooner.
    entries.sort_unstable();
    for entry in entries {
        for totals in &mut totals[..if profile.is_filtered(entry) { 1 } else { 2 }] {
            for (total, &sum) in totals.iter_mut().zip(profile.sums(entry)) {
                *total = total.wrapping_add(sum);
            }
        }
    }
    totals
}

impl Sheet {
    /// What a member's shares of `sum` are taken of.
    #[inline]
    pub fn whole(&self, profile: &Rows, member: &Member, sum: Sum) -> u64 {
        let whole =
            if matches!(sum, Sum::Latency | Sum::ChildrenLatency) { Sum::Latency } else { Sum::Period };
        let totals = if self.is_relative { &member.shown_totals } else { &member.totals };
        profile.slot(whole).map_or(0, |slot| totals[slot])
    }

    /// The sum of every member's periods.
    pub fn period(&self, profile: &Rows) -> u64 {
        self.members.iter().fold(0, |sum, member| sum.wrapping_add(self.whole(profile, member, Sum::Period)))
    }

    /// Such as `Samples: 12K of event 'cycles'`.
    pub fn title(&self) -> Vec<u8> {
        let count = ferf_text::count_with_unit(self.members.iter().map(|member| member.samples).sum());
        let start = format!("Samples: {count} of event{} '", if self.is_plural { "s" } else { "" });
        [start.as_bytes(), &self.name, b"'"].concat()
    }
}
