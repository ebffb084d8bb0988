//! Completes each event's attributes from the options, with the result that perf has.

use ferf_data::Attr;
use ferf_data::attr::{
    branch_type as branch, event_type, flag, read_format as read, sample_type as field, software,
};

use crate::error::Result;
use crate::event::{self, Catalog, Dropped, Event, Role, TRACKING, set, set_precision};
use crate::short_lived::Method;
use crate::target::{Scope, Target};
use crate::values::{self, CallGraph};
use crate::{Delay, Error, EventList, Frequency, Notice, Notify, Options, sys};

const DEFAULT_FREQUENCY: u64 = 4000;

/// The fewest and the most bytes of samples that wake a recorder that unwinds them. Between these, it is woken after
/// [`UNWINDING_DELAY`]: soon enough to find a short process's files, and rarely enough, since a wake-up costs as much as
/// copying ten stacks.
const UNWINDING_WATERMARK: [usize; 2] = [256 << 10, 4 << 20];
/// In nanoseconds of CPU time.
const UNWINDING_DELAY: u64 = 5_000_000;
/// How many bytes wake one that stores the copies of stacks, and so waits whenever the file is slow to take them.
const COPYING_WATERMARK: usize = 1 << 20;

/// By default the kernel lets half of a ring fill first.
fn wake_after(attr: &mut Attr, bytes: usize) {
    attr.wakeup_events = bytes as u32;
    attr.flags |= flag::WATERMARK;
}

/// The events to open, in order.
pub fn events(options: &Options, target: &Target, catalog: &Catalog, notify: Notify) -> Result<Vec<Event>> {
    let mut events = requested(options, catalog)?;
    if options.wall {
        events.extend(crate::wall::events(options, target, catalog)?);
    }
    let method = Method::choose(options, target);
    for event in events.iter_mut().filter(|_| method == Some(Method::SampleCpus)) {
        event.is_everywhere = true;
        // The forks of other programs tell when they take over a pid of the command's.
        event.attr.flags |= flag::TASK;
    }
    crate::spe::prepare(&mut events, options, target, catalog)?;
    crate::pt::prepare(&mut events, options, catalog);
    claim_traces(&mut events, options, catalog)?;
    confine(&mut events, options, target)?;
    let tracker = add_side_band(&mut events, options, target, catalog);
    let plan = Plan { options, target, rate: rate(options, notify)?, notify };
    for group in events.chunk_by_mut(|_, next| next.is_member) {
        let size = group.len();
        group.iter_mut().try_for_each(|event| plan.configure(event, size))?;
        if group[0].reads_counters {
            sample_on_leader_only(group);
        }
    }
    for event in events.iter_mut().filter(|event| !event.is_side_band()) {
        event.attr.flags |= if method == Some(Method::CountThreads) { flag::INHERIT_STAT } else { 0 };
    }
    let data_for_unwinding = matches!(events[tracker].terms.call_graph, Some(Some(CallGraph::Dwarf { .. })));
    events[tracker].attr.flags |= plan.tracking() | if data_for_unwinding { flag::MMAP_DATA } else { 0 };
    for event in events.iter_mut().filter(|event| event.role == Role::WaitStacks) {
        // The recorder makes these samples up, and has no more than this to put in them.
        event.attr.sample_type &= field::IP | field::TID | field::TIME | field::CPU | field::CALLCHAIN;
        (event.attr.sample_regs_user, event.attr.sample_regs_intr, event.attr.sample_stack_user) = (0, 0, 0);
        event.unwound = Some(Dropped::StackAndRegisters);
    }
    identify(&mut events, options);
    add_spares(&mut events, options, target);
    let overwrites = events.iter().any(|event| event.attr.has(flag::WRITE_BACKWARD));
    if events.iter().any(|event| event.unwound.is_some()) && (overwrites || options.threads.is_some()) {
        return Err(Error::usage(
            "--call-graph unwind needs every record in one place, so it excludes --threads and --overwrite",
        ));
    }
    Ok(events)
}

fn requested(options: &Options, catalog: &Catalog) -> Result<Vec<Event>> {
    let sees_kernel = sys::sees_kernel();
    // A precise sample has the address of one moment and the stack of a later one, which unwind to calls that never were.
    let unwinds = matches!(options.call_graph, Some(CallGraph::Dwarf { .. } | CallGraph::Unwind { .. }));
    let precision = if unwinds { "" } else { "P" };
    let cycles = |pmu: &event::Pmu| EventList {
        text: format!("{}/cycles/{precision}{}", pmu.name, if sees_kernel { "" } else { "u" }),
        filters: Vec::new(),
    };
    let default: Vec<_> = catalog.cores().filter(|_| options.events.is_empty()).map(cycles).collect();
    catalog.resolve_all(options.events.iter().chain(&default))
}

/// Marks the events of the trace that the options describe, and refuses a trace that nothing has set up.
fn claim_traces(events: &mut [Event], options: &Options, catalog: &Catalog) -> Result<()> {
    for event in events {
        event.writes_trace |=
            options.aux_trace.as_ref().is_some_and(|trace| trace.event_type == event.attr.kind);
        let tracer = catalog.pmus.iter().find(|pmu| pmu.is_tracer() && pmu.kind == event.attr.kind);
        if let Some(pmu) = tracer.filter(|_| !event.writes_trace) {
            return Err(Error::usage(format_args!(
                "ferf cannot record the hardware trace of {}; use perf",
                pmu.name
            )));
        }
    }
    Ok(())
}

fn confine(events: &mut [Event], options: &Options, target: &Target) -> Result<()> {
    let cgroups = &options.cgroups;
    if !cgroups.is_empty() && target.scope != Scope::Cpus {
        return Err(Error::usage("-G works only when whole CPUs are recorded; add -a"));
    }
    if cgroups.len() > events.len() {
        let (cgroups, events) = (cgroups.len(), events.len());
        return Err(Error::usage(format_args!(
            "-G names {cgroups} cgroups for {events} events; give -e for each"
        )));
    }
    for (index, event) in events.iter_mut().enumerate() {
        event.cgroup =
            cgroups.get(if cgroups.len() == 1 { 0 } else { index }).filter(|name| !name.is_empty()).cloned();
    }
    Ok(())
}

/// Adds the events that exist for their side-band records, and says which event tracks tasks.
fn add_side_band(events: &mut Vec<Event>, options: &Options, target: &Target, catalog: &Catalog) -> usize {
    let dummy = |flags, is_everywhere| Event {
        name: "dummy:u".into(),
        attr: Attr {
            kind: event_type::SOFTWARE,
            config: software::DUMMY,
            sample_period: 1,
            flags: flags | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::EXCLUDE_GUEST,
            ..Attr::default()
        },
        role: Role::SideBand,
        is_everywhere,
        ..Event::default()
    };
    let samples_something = events.iter().any(|event| !event.is_dummy());
    if options.kcore || options.kernel_patches {
        // A copy of the kernel's code stays true only with a record of each later patch.
        events.push(dummy(flag::TEXT_POKE | flag::KSYMBOL, true));
    }
    // The first event will not do if it starts late, misses some CPUs, or stops when its trace fills up.
    if options.delay == Delay::None
        && target.scope != Scope::Cpus
        && !catalog.is_hybrid()
        && options.aux_trace.is_none()
        && !events[0].is_everywhere
    {
        return 0;
    }
    // A task that is sampled on one CPU may have mapped its code on another.
    let is_everywhere = target.scope == Scope::Cpus && options.cpus.is_some() && samples_something;
    if events[0].is_dummy() {
        events[0].role = Role::SideBand;
        events[0].is_everywhere = is_everywhere;
        return 0;
    }
    events.push(dummy(0, is_everywhere));
    events.len() - 1
}

#[derive(Clone, Copy)]
enum Rate {
    Frequency(u64),
    Period(u64),
}

fn rate(options: &Options, notify: Notify) -> Result<Rate> {
    let limit = sys::setting("perf_event_max_sample_rate").map(|limit| limit as u64);
    let wanted = match (options.frequency, options.period) {
        (Some(_), Some(_)) => return Err(Error::usage("-F and -c exclude each other")),
        (Some(Frequency::Hertz(0)), _) => {
            return Err(Error::usage("a frequency of 0 takes no samples; see -n"));
        }
        (_, Some(period @ 1..)) => return Ok(Rate::Period(period)),
        (Some(Frequency::Hertz(hertz)), _) => hertz,
        (Some(Frequency::Max), _) => limit.unwrap_or(DEFAULT_FREQUENCY),
        (None, _) => DEFAULT_FREQUENCY,
    };
    let Some(limit) = limit.filter(|&limit| limit < wanted) else { return Ok(Rate::Frequency(wanted)) };
    let problem = format!("{wanted} Hz is more than kernel.perf_event_max_sample_rate, which is {limit}");
    if options.strict_frequency {
        return Err(Error::new(format_args!("{problem}; lower -F or raise the setting")));
    }
    notify(Notice::Warning(format!("{problem}; sampling at {limit} Hz")));
    Ok(Rate::Frequency(limit))
}

struct Plan<'a> {
    options: &'a Options,
    target: &'a Target,
    rate: Rate,
    notify: Notify<'a>,
}

impl Plan<'_> {
    fn configure(&self, event: &mut Event, group_size: usize) -> Result<()> {
        self.flags(event);
        self.sample_fields(event, group_size);
        self.sampling_rate(event);
        self.call_graph(event)?;
        let (is_dummy, terms, attr) = (event.is_dummy(), &event.terms, &mut event.attr);
        if let Some(time) = terms.time {
            set(&mut attr.sample_type, field::TIME, time);
        }
        if let Some(branches) = terms.branches {
            attr.branch_sample_type |= branches;
            set(&mut attr.sample_type, field::BRANCH_STACK, branches != 0);
        }
        if let Some(period) = self.options.sample_period {
            set(&mut attr.sample_type, field::PERIOD, period);
        }
        if is_dummy {
            attr.sample_type &= !field::BRANCH_STACK;
        }
        Ok(())
    }

    fn inherits(&self) -> bool {
        let by_default = self.options.tids.is_empty();
        self.target.scope != Scope::Cpus
            && !self.target.is_per_thread()
            && self.options.inherit.unwrap_or(by_default)
    }

    fn flags(&self, event: &mut Event) {
        let (options, scope) = (self.options, self.target.scope);
        let is_delayed = options.delay != Delay::None;
        let waits_for_exec = scope == Scope::Command && !event.is_everywhere;
        let (disabled, on_exec) = match event.is_side_band() {
            true => (waits_for_exec && is_delayed, waits_for_exec && is_delayed),
            false => (!event.is_member, !event.is_member && waits_for_exec && !is_delayed),
        };
        let attr = &mut event.attr;
        for (bits, on) in [
            (flag::SAMPLE_ID_ALL, true),
            (flag::DISABLED, disabled),
            (flag::ENABLE_ON_EXEC, on_exec),
            (flag::INHERIT, event.terms.inherit.unwrap_or(self.inherits())),
            (flag::INHERIT_STAT, options.thread_counts),
            (flag::WRITE_BACKWARD, event.terms.overwrite.unwrap_or(options.overwrite)),
            (flag::USE_CLOCKID, options.clock.is_some()),
        ] {
            set(&mut attr.flags, bits, on);
        }
        if options.all_user || options.all_kernel {
            set(&mut attr.flags, flag::EXCLUDE_KERNEL, !options.all_kernel);
            set(&mut attr.flags, flag::EXCLUDE_USER, options.all_kernel);
        }
        if event.most_precise {
            set_precision(attr, 3);
        }
        attr.clockid = options.clock.unwrap_or(0);
        attr.wakeup_events = options.no_buffering.into();
    }

    fn sample_fields(&self, event: &mut Event, group_size: usize) {
        let options = self.options;
        let (is_full, has_registers) = (!event.is_side_band(), !event.is_dummy());
        let attr = &mut event.attr;
        // One thread's own buffer is in order without times.
        let has_time = options.sample_time.unwrap_or(!self.target.is_per_thread());
        let mut asked = options.sample_fields;
        if !cfg!(any(target_arch = "x86_64", target_arch = "powerpc64")) && asked & field::WEIGHT_STRUCT != 0
        {
            asked ^= field::WEIGHT_STRUCT | field::WEIGHT;
        }
        for (fields, wanted) in [
            (field::IP | field::TID | asked, true),
            (field::DATA_SRC, asked & field::ADDR != 0),
            (field::TIME, has_time || attr.has(flag::TEXT_POKE)),
            (field::CPU, self.target.scope == Scope::Cpus),
            (field::CPU, options.aux_trace.is_some() && !self.target.is_per_thread()),
            (field::READ | field::ID, event.reads_counters),
            (field::RAW | field::TIME | field::CPU, options.raw_samples && is_full),
            (field::CGROUP, options.all_cgroups),
            (field::BRANCH_STACK, options.branches != 0 && is_full),
            (field::REGS_USER, options.user_registers != 0 && has_registers),
            (field::REGS_INTR, options.interrupt_registers != 0 && has_registers),
        ] {
            attr.sample_type |= if wanted { fields } else { 0 };
        }
        attr.branch_sample_type = if is_full { options.branches } else { 0 };
        if has_registers {
            (attr.sample_regs_user, attr.sample_regs_intr) =
                (options.user_registers, options.interrupt_registers);
        }
        attr.read_format = read::ID | read::LOST;
        set(&mut attr.read_format, read::GROUP, event.reads_counters && group_size > 1);
        let has_times = options.thread_counts || options.running_time;
        set(&mut attr.read_format, read::TOTAL_TIME_ENABLED | read::TOTAL_TIME_RUNNING, has_times);
    }

    fn sampling_rate(&self, event: &mut Event) {
        let (options, terms, attr) = (self.options, &event.terms, &mut event.attr);
        let is_chosen = options.frequency.is_some() || options.period.is_some();
        // Tracepoints and breakpoints come with a period of 1.
        if attr.sample_period == 0 || is_chosen {
            let (Rate::Frequency(amount) | Rate::Period(amount)) = self.rate;
            attr.sample_period = amount;
            if let Rate::Frequency(_) = self.rate {
                attr.flags |= flag::FREQ;
                attr.sample_type |= field::PERIOD;
            }
        }
        if options.no_samples {
            attr.sample_period = 0;
        }
        if let Some(amount) =
            terms.frequency.or(terms.period).or(terms.suggested_period.filter(|_| !is_chosen))
        {
            attr.sample_period = amount;
            set(&mut attr.flags, flag::FREQ, terms.frequency.is_some());
            set(&mut attr.sample_type, field::PERIOD, terms.frequency.is_some());
        }
    }

    fn call_graph(&self, event: &mut Event) -> Result<()> {
        if event.is_side_band() {
            return Ok(());
        }
        let is_user_only = event.role == Role::UserSideOfWaits;
        let (options, terms, attr) = (self.options, &event.terms, &mut event.attr);
        let implied = terms.max_stack.map(|_| Some(CallGraph::DEFAULT));
        let mode = terms.call_graph.or(implied).unwrap_or(options.call_graph);
        let Some(mode) = mode else { return Ok(()) };
        attr.sample_type |= field::CALLCHAIN;
        // The function tracer cannot touch user memory.
        let is_function_tracer = event.name == "ftrace:function";
        set(&mut attr.flags, flag::EXCLUDE_CALLCHAIN_USER, options.kernel_callchains || is_function_tracer);
        set(&mut attr.flags, flag::EXCLUDE_CALLCHAIN_KERNEL, options.user_callchains || is_user_only);
        match mode {
            CallGraph::FramePointers { max_depth, deferred } => {
                attr.sample_max_stack = max_depth;
                let has_user_frames = !attr.has(flag::EXCLUDE_CALLCHAIN_USER);
                set(&mut attr.flags, flag::DEFER_CALLCHAIN, deferred && has_user_frames);
                if cfg!(target_arch = "aarch64") {
                    // A leaf function's caller is only in the link register.
                    attr.sample_type |= field::REGS_USER;
                    attr.sample_regs_user |= values::registers(Some("lr")).map_err(Error::usage)?;
                }
            }
            CallGraph::Dwarf { .. } | CallGraph::Unwind { .. } if is_function_tracer => {}
            CallGraph::Unwind { .. } if options.kernel_callchains => {}
            CallGraph::Unwind { stack_size } => {
                attr.sample_type |= field::REGS_USER | field::STACK_USER;
                attr.sample_regs_user = values::registers(None).map_err(Error::usage)?;
                attr.sample_stack_user = terms.stack_size.unwrap_or(stack_size);
                if !options.no_buffering {
                    let [fewest, most] = UNWINDING_WATERMARK;
                    let samples = attr.interval().map_or(0, |interval| UNWINDING_DELAY / interval) as usize;
                    let by_rate = (samples * attr.sample_stack_user as usize).clamp(fewest, most);
                    // Threads can switch far more often than a clock ticks.
                    wake_after(attr, if options.wall && sys::is_privileged() { most } else { by_rate });
                }
                event.unwound = Some(if options.user_registers == 0 {
                    Dropped::StackAndRegisters
                } else {
                    Dropped::Stack
                });
            }
            CallGraph::Dwarf { stack_size } => {
                let least = if cfg!(target_arch = "aarch64") { "sp,pc" } else { "sp,ip" };
                let registers = values::registers((options.user_registers != 0).then_some(least));
                attr.sample_regs_user |= registers.map_err(Error::usage)?;
                attr.sample_stack_user = terms.stack_size.unwrap_or(stack_size);
                attr.sample_type |= field::REGS_USER | field::STACK_USER;
                attr.sample_type |=
                    if terms.call_graph.is_some() { field::ADDR | field::DATA_SRC } else { 0 };
                attr.flags |= flag::EXCLUDE_CALLCHAIN_USER;
                if !options.no_buffering {
                    wake_after(attr, COPYING_WATERMARK);
                }
            }
            CallGraph::Lbr if options.branches != 0 || attr.has(flag::EXCLUDE_USER) => {
                let why = "LBR call stacks are of user code, and exclude -b and -j; following frame pointers";
                (self.notify)(Notice::Warning(format!("{}: {why}", event.name)));
            }
            CallGraph::Lbr => {
                attr.sample_type |= field::BRANCH_STACK;
                attr.branch_sample_type = branch::USER
                    | branch::CALL_STACK
                    | branch::NO_CYCLES
                    | branch::NO_FLAGS
                    | branch::HW_INDEX;
            }
        }
        if attr.samples(field::STACK_USER) && options.user_registers == 0 && sys::has_scalable_vectors() {
            attr.sample_regs_user |= values::VECTOR_GRANULES;
        }
        attr.sample_max_stack = terms.max_stack.unwrap_or(attr.sample_max_stack);
        Ok(())
    }

    fn tracking(&self) -> u64 {
        let options = self.options;
        // An unwinder may need a binary's first, unexecutable, mapping.
        let needs_data = options.sample_fields & field::ADDR != 0
            || matches!(options.call_graph, Some(CallGraph::Dwarf { .. }));
        let mut flags = TRACKING;
        for (bit, wanted) in [
            (flag::MMAP_DATA, options.data_mappings.unwrap_or(needs_data)),
            (flag::BUILD_ID, !options.no_build_id_mappings),
            (flag::KSYMBOL, !options.kcore && !options.kernel_patches),
            (flag::BPF_EVENT, !options.no_bpf_events),
            (flag::NAMESPACES, options.namespaces),
            (flag::CGROUP, options.all_cgroups),
            (flag::CONTEXT_SWITCH, options.switch_events),
            (
                flag::DEFER_OUTPUT,
                matches!(options.call_graph, Some(CallGraph::FramePointers { deferred: true, .. })),
            ),
        ] {
            set(&mut flags, bit, wanted);
        }
        flags
    }
}

/// Gives a spare to each event that ticks with the CPU and is unwound: see [`Event::spare_attr`]. The size of its copy
/// is chosen with the rings.
fn add_spares(events: &mut [Event], options: &Options, target: &Target) {
    /// A pipe lists the ids of an event and its spare in one record.
    const MOST_IDS_IN_A_PIPE: usize = 8000;
    // The command has yet to join the target.
    let places = target.threads.len().max(1) * target.cpus.len();
    let files = 2 * events.len() * places;
    let has_room = files as u64 <= sys::hard_file_limit() / 8 * 7
        && (2 * places <= MOST_IDS_IN_A_PIPE || !crate::output::is_pipe(options));
    if !has_room || options.aux_trace.is_some() {
        return;
    }
    for group in events.chunk_by_mut(|_, next| next.is_member) {
        let [event] = group else { continue };
        // A second hardware counter is safe to take only if nothing else was asked of the PMU.
        let is_free = event.attr.is_clock() || options.events.is_empty();
        if is_free && event.unwound.is_some() && event.attr.interval().is_some() && !event.reads_counters {
            event.spare_copy = Some(event.attr.sample_stack_user);
        }
    }
    // An event without a spare, such as a tracepoint, can fill the ring in a burst.
    let is_steady = !events.iter().any(Event::lacks_spare);
    let has_spares = events.iter().any(|event| event.spare_copy.is_some());
    if has_spares && is_steady && crate::priority::can_be_raised() {
        events.iter_mut().for_each(|event| event.rarely_needs_spare = true);
    }
}

/// With `:S` the members only count, and each of the leader's samples holds their values.
fn sample_on_leader_only(group: &mut [Event]) {
    let [leader, members @ ..] = group else { return };
    for member in members {
        if member.terms.period.or(member.terms.frequency).is_none() {
            member.attr.sample_period = 0;
            member.attr.flags &= !flag::FREQ;
        }
        set(&mut member.attr.flags, flag::WRITE_BACKWARD, member.terms.overwrite == Some(true));
        member.attr.sample_type = leader.attr.sample_type;
        member.unwound = leader.unwound;
    }
}

/// Makes records say which event wrote them, at a fixed place if their layouts differ.
fn identify(events: &mut [Event], options: &Options) {
    let first = events[0].attr.sample_type;
    let needs_fixed_place = options.aux_trace.is_some()
        || first & field::IDENTIFIER != 0
        || events.iter().any(|event| event.attr.sample_type != first);
    let id = match events.len() {
        _ if needs_fixed_place => field::IDENTIFIER,
        1 if !crate::output::is_pipe(options) => return,
        _ => field::ID,
    };
    for event in events {
        event.attr.sample_type = event.attr.sample_type & !field::ID | id;
    }
}
