//! From the settings and the recording to the columns of the report, their order, and the plan behind them.

use ferf_data::Event;
use ferf_data::attr::{event_type, sample_type};
use ferf_data::feature::id;
use ferf_report::{End, Mode, Order, Part, Pattern, Plan, Rows, Stacks, Sum};
use ferf_session::{Arch, Filter, Session, TraceOptions};

use crate::Settings;
use crate::keys::{self, CHILDREN, CHILDREN_LATENCY, Column, Key, LATENCY, Measure, OVERHEAD};
use crate::trees::Shape;

const DEFAULT_PARENT: &str = "^sys_|^do_page_fault";
const MEMORY_KEYS: &str = "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc";

/// Why a recording cannot be laid out as the settings ask.
#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("--{option} key `{word}` {why}")]
    Key { option: &'static str, word: String, why: &'static str },
    #[error("--mem-mode and branch mode exclude each other; add --no-branch-stack")]
    TwoModes,
    #[error("its samples have no call chains; record with -g")]
    NoCallChains,
    #[error("its samples have no branch stacks; record with -b")]
    NoBranches,
    #[error("its samples do not say where memory was served from; record with `ferf mem record`")]
    NoDataSource,
    #[error("it does not say when threads ran; record with --switch-events")]
    NoSwitches,
    #[error(
        "elapsed time has only the keys of code, threads, CPUs and time; drop the other keys or modes, or --wall and --critical-path"
    )]
    NotOfElapsedTime,
}

/// A column and how it is shown.
#[derive(Clone)]
pub struct Field {
    pub column: Column,
    pub header: String,
    /// From `-w`; 0 leaves it to the contents.
    pub width: usize,
    /// For a tracepoint's field: room for any number of its size.
    pub least_width: usize,
    /// A filter of one name makes its column needless.
    pub is_elided: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub fields: Vec<Field>,
    pub order: Order,
    pub mode: Mode,
    pub has_children: bool,
    pub has_trees: bool,
    /// `--sort`, or its default, as perf repeats it above a table of memory accesses.
    pub sort_text: Option<String>,
    /// Whether a tree leaves out its first function, which its line has just named.
    pub skips_first_call: bool,
    /// Whether the columns of latency go if nearly all of the run had one thread.
    pub is_latency_optional: bool,
    /// Whether an entry without a symbol widens the binaries' column, as in perf.
    pub leaves_room: bool,
    /// The lines above the report that stand for the columns to which the filters leave one value.
    pub notes: Vec<u8>,
    /// How many threads sort and format.
    pub jobs: usize,
}

impl Layout {
    /// Latency says nothing new about a run that had one thread.
    pub fn drop_needless_latency(&mut self, profile: &Rows, events: usize) {
        let counts = (0..events).map(|event| profile.counts(event));
        let (all, serial) =
            counts.fold((0, 0), |(all, serial), it| (all + it.samples, serial + it.serial_samples));
        if self.is_latency_optional && serial * 100 >= all * 99 {
            self.fields.retain(|field| !matches!(field.column, Column::Measure(LATENCY | CHILDREN_LATENCY)));
        }
    }
}

/// Reads the lists of `--sort` and `--fields`.
struct Lists<'a> {
    session: &'a Session,
    mode: Mode,
    is_elapsed: bool,
    settings: &'a Settings,
}

fn field(column: Column, header: &str) -> Field {
    Field { column, header: header.to_owned(), width: 0, least_width: 0, is_elided: false }
}

fn add(list: &mut Vec<Field>, fields: impl IntoIterator<Item = Field>) {
    for field in fields {
        if list.iter().all(|known| known.column != field.column) {
            list.push(field);
        }
    }
}

impl Lists<'_> {
    fn parse(&self, option: &'static str, text: &str) -> Result<Vec<Field>, LayoutError> {
        let mut fields = Vec::new();
        for word in text.split([',', ' ', '{', '}']).filter(|word| !word.is_empty()) {
            let found = self.named(word, option == "sort");
            add(&mut fields, found.map_err(|why| LayoutError::Key { option, word: word.to_owned(), why })?);
        }
        Ok(fields)
    }

    fn named(&self, word: &str, is_sort: bool) -> Result<Vec<Field>, &'static str> {
        let arch = Arch::of(self.session.header());
        let has_stages = matches!(arch, Arch::X86 | Arch::X86_64 | Arch::PowerPc);
        if is_sort && !has_stages && ["local_p_stage_cyc", "p_stage_cyc"].contains(&word) {
            return Ok(Vec::new());
        }
        let key = || {
            let scopes = [
                (keys::COMMON, self.mode, ""),
                (keys::OF_BRANCHES, Mode::Branches, "needs a recording with branch stacks, and -b"),
                (keys::OF_MEMORY, Mode::Memory, "needs --mem-mode"),
            ];
            scopes.into_iter().find_map(|(table, mode, why)| {
                let (name, header, key) = keys::find(table, word)?;
                let header = keys::header_on(arch, name).filter(|_| is_sort).unwrap_or(header);
                Some(if mode == self.mode { Ok((header, key.map(Column::Key))) } else { Err(why) })
            })
        };
        let measure = || {
            let of_memory =
                || keys::find(keys::MEASURES_OF_MEMORY, word).filter(|_| self.mode == Mode::Memory);
            let (_, header, measure) = keys::find(keys::MEASURES, word).or_else(of_memory)?;
            Some(Ok((header, measure.map(Column::Measure))))
        };
        match if is_sort { key().or_else(measure) } else { measure().or_else(key) } {
            Some(Ok((header, Some(column)))) => Ok(vec![field(column, header)]),
            Some(Ok((_, None))) => Err("is not supported"),
            Some(Err(why)) => Err(why),
            None => Some(self.of_tracepoints(word)).filter(|found| !found.is_empty()).ok_or("is unknown"),
        }
    }

    /// `[EVENT.]FIELD[/raw]`, where the event is part of a name or `%N`, and the field may be `*`.
    fn of_tracepoints(&self, word: &str) -> Vec<Field> {
        let (word, raw) =
            word.strip_suffix("/raw").map_or((word, self.settings.raw_trace), |word| (word, true));
        let (wanted, name) = word.split_once('.').unwrap_or(("", word));
        let mut fields = Vec::new();
        for (index, event) in self.session.header().events.iter().enumerate() {
            let Some(format) = self.session.tracepoint(index) else { continue };
            let event_name =
                String::from_utf8_lossy(&ferf_session::event_name(event, Some(format))).into_owned();
            let is_meant = match wanted.strip_prefix('%') {
                Some(number) => number.parse() == Ok(index + 1),
                None if wanted.contains(':') => event_name == wanted,
                None => event_name.contains(wanted),
            };
            if !is_meant {
                continue;
            }
            for (number, found) in format.all_fields().iter().enumerate() {
                let is_own = number >= format.common_fields().len();
                if found.name() == name || (is_own && ["*", "trace_fields"].contains(&name)) {
                    let least_width = if found.is_string() { found.size() } else { 2 * found.size() + 2 };
                    let column = Column::Key(Key::Field { event: index, field: number, raw });
                    fields.push(Field { least_width, ..field(column, found.name()) });
                }
            }
        }
        fields
    }

    fn default_keys(&self) -> &str {
        let events = &self.session.header().events;
        match self.mode {
            _ if !self.is_elapsed
                && !events.is_empty()
                && events.iter().all(|event| event.attr.kind == event_type::TRACEPOINT) =>
            {
                if self.settings.raw_trace { "trace_fields" } else { "trace" }
            }
            Mode::Samples => self.settings.default_sort.as_deref().unwrap_or("comm,dso,symbol"),
            Mode::Branches => "comm,dso_from,symbol_from,symbol_to,cycles",
            Mode::Memory => MEMORY_KEYS,
        }
    }
}

/// What the recording's samples hold. A pipe has not said yet, and is given the benefit of the doubt.
struct Contents {
    is_pipe: bool,
    fields: u64,
    is_of_branches: bool,
    has_switches: bool,
}

impl Contents {
    /// Of a profile of elapsed time, whatever it was made of.
    const ELAPSED: Contents = Contents {
        is_pipe: false,
        fields: sample_type::CALLCHAIN,
        is_of_branches: false,
        has_switches: false,
    };

    fn of(session: &Session, trace: &TraceOptions) -> Contents {
        let header = session.header();
        let is_spe = |event: &Event| event.name.as_ref().is_some_and(|name| name.starts_with(b"arm_spe"));
        let wanted = trace.wanted.as_ref();
        let makes_stacks = wanted.map_or(header.features.has(id::AUXTRACE) && !trace.is_off, |wanted| {
            wanted.callchains || wanted.adds_callchains
        });
        let makes_branches = wanted.is_some_and(|wanted| wanted.last_branches || wanted.adds_last_branches);
        let made = [
            (makes_stacks, sample_type::CALLCHAIN),
            (makes_branches, sample_type::BRANCH_STACK),
            (header.events.iter().any(is_spe), sample_type::DATA_SRC),
        ];
        let made = made.into_iter().filter(|made| made.0).map(|made| made.1);
        let fields =
            header.events.iter().map(|event| event.attr.sample_type).chain(made).fold(0, |all, it| all | it);
        Contents {
            is_pipe: header.file.is_none(),
            fields,
            is_of_branches: makes_branches
                || (header.features.has(id::BRANCH_STACK) && fields & sample_type::STACK_USER == 0),
            has_switches: header.has_switch_records(),
        }
    }

    fn has(&self, field: u64) -> bool {
        self.fields & field != 0
    }

    fn lacks(&self, field: u64) -> bool {
        !self.is_pipe && !self.has(field)
    }
}

fn mode_of(settings: &Settings, contents: &Contents) -> Result<Mode, LayoutError> {
    match (settings.branches.unwrap_or(contents.is_of_branches), settings.memory) {
        (true, true) => Err(LayoutError::TwoModes),
        (true, false) => Ok(Mode::Branches),
        (false, true) => Ok(Mode::Memory),
        (false, false) => Ok(Mode::Samples),
    }
}

/// The measures that come first unless the user has named some.
fn leading_measures(has_children: bool, has_latency: bool, prefers_latency: bool) -> Vec<Measure> {
    let mut pairs = [[CHILDREN, CHILDREN_LATENCY], [OVERHEAD, LATENCY]];
    if prefers_latency {
        pairs.iter_mut().for_each(|pair| pair.reverse());
    }
    let all = pairs.into_iter().skip(usize::from(!has_children)).flatten();
    all.filter(|measure| has_latency || [CHILDREN, OVERHEAD].contains(measure)).collect()
}

fn measure_field(measure: Measure) -> Field {
    let header = keys::MEASURES.iter().find(|named| named.2 == Some(measure)).map_or("", |named| named.1);
    field(Column::Measure(measure), header)
}

/// `options` are those with which the session was started.
pub fn lay_out(
    settings: &Settings,
    session: &Session,
    options: &ferf_session::Options,
    is_elapsed: bool,
) -> Result<(Layout, Plan), LayoutError> {
    let contents = if is_elapsed { Contents::ELAPSED } else { Contents::of(session, &options.trace) };
    let mode = mode_of(settings, &contents)?;
    let has_children = settings.children && mode == Mode::Samples && contents.has(sample_type::CALLCHAIN);
    let lists = Lists { session, mode, settings, is_elapsed };
    let is_strict = settings.fields.as_ref().is_some_and(|fields| !fields.starts_with('+'));

    let sort_text = settings.sort.as_ref().map(|sort| {
        let ipc = if mode == Mode::Branches { ",ipc_lbr" } else { ",ipc_null" };
        let keys =
            sort.strip_prefix('+').map_or(sort.clone(), |more| format!("{},{more}", lists.default_keys()));
        keys + if sort.contains("symbol") { ipc } else { "" }
    });
    let keys = sort_text.as_deref().unwrap_or(if is_strict { "" } else { lists.default_keys() });
    let leading = leading_measures(has_children, contents.has_switches, settings.prefers_latency);
    let mut sorts = Vec::new();
    if !is_strict && (settings.prefers_latency || !(keys.contains("overhead") || keys.contains("latency"))) {
        sorts.extend(leading.iter().copied().map(measure_field));
    }
    add(&mut sorts, lists.parse("sort", keys)?);
    add(&mut sorts, lists.parse("sort", if settings.parent.is_some() { "parent" } else { "" })?);

    let mut fields = Vec::new();
    if !is_strict {
        let is_sorted = |measure: &Measure| sorts.iter().any(|sort| sort.column == Column::Measure(*measure));
        let extras = [
            (settings.shows_modes, Measure::Share(Sum::KernelPeriod)),
            (settings.shows_modes, Measure::Share(Sum::UserPeriod)),
            (settings.shows_samples, Measure::Total(Sum::Samples)),
            (settings.shows_period, Measure::Total(Sum::Period)),
        ];
        let extras = extras.into_iter().filter(|extra| extra.0).map(|extra| extra.1);
        fields.extend(leading.into_iter().filter(is_sorted).chain(extras).map(measure_field));
    }
    add(
        &mut fields,
        lists.parse("fields", settings.fields.as_deref().unwrap_or("").trim_start_matches('+'))?,
    );
    add(&mut fields, sorts.iter().cloned());
    add(&mut sorts, fields.iter().cloned());
    let filter = session.filter();
    dress(&mut fields, settings, &filter, has_children && !is_strict);
    let mut notes = Vec::new();
    for (label, name) in fields.iter().filter_map(|field| elided_name(field.column, &filter)) {
        notes.extend([b"# ", label.as_bytes(), b": ", name, b"\n"].concat());
    }

    let has_trees =
        settings.trees.shape != Shape::None && (contents.is_pipe || contents.has(sample_type::CALLCHAIN));
    let layout = Layout {
        fields,
        order: Order {
            steps: sorts.iter().flat_map(|sort| sort.column.steps()).collect(),
            member: settings.group_member,
        },
        mode,
        has_children,
        has_trees,
        skips_first_call: settings.fields.is_none()
            && sort_text.as_ref().is_some_and(|sort| sort.starts_with("sym")),
        is_latency_optional: !is_strict && !settings.prefers_latency && !keys.contains("latency"),
        sort_text: (settings.sort.is_some() || settings.fields.is_none())
            .then(|| sort_text.unwrap_or_else(|| MEMORY_KEYS.to_owned())),
        leaves_room: settings.widths.is_empty() && settings.separator.is_none() && filter.dsos.is_none(),
        notes,
        jobs: options.jobs.get(),
    };
    let plan = plan(settings, &layout, &sorts);
    if is_elapsed && (!plan.is_view_of_profile() || settings.prefers_latency || plan.stacks.stitches_lbr) {
        return Err(LayoutError::NotOfElapsedTime);
    }
    check(settings, &plan, &contents)?;
    Ok((layout, plan))
}

/// Applies the options that change how columns look.
fn dress(fields: &mut [Field], settings: &Settings, filter: &Filter, has_self: bool) {
    fields.iter_mut().zip(&settings.widths).for_each(|(field, &width)| field.width = width);
    for field in &mut *fields {
        field.is_elided = elided_name(field.column, filter).is_some();
        if has_self && field.column == Column::Measure(OVERHEAD) {
            "Self".clone_into(&mut field.header);
        }
    }
    if fields.iter().all(|field| field.is_elided || matches!(field.column, Column::Measure(_))) {
        fields.iter_mut().for_each(|field| field.is_elided = false);
    }
}

/// What a column is called in the note above the report, and the one value that the filters leave it.
fn elided_name(column: Column, filter: &Filter) -> Option<(&'static str, &[u8])> {
    let (label, names) = match column {
        Column::Key(Key::Plain(Part::Function(End::Code))) => ("symbol", &filter.symbols),
        Column::Key(Key::Plain(Part::Dso(End::Code))) => ("dso", &filter.dsos),
        Column::Key(Key::Plain(Part::Comm | Part::CommWithoutDigits)) => ("comm", &filter.comms),
        _ => return None,
    };
    Some((label, names.as_ref()?.only()?))
}

fn plan(settings: &Settings, layout: &Layout, sorts: &[Field]) -> Plan {
    let mut parts = Vec::new();
    for part in sorts.iter().flat_map(|sort| sort.column.parts()) {
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    let parent = parts.contains(&Part::Parent).then(|| {
        settings.parent.clone().unwrap_or_else(|| Pattern::new(DEFAULT_PARENT).expect("it is well formed"))
    });
    let starts_at_root = settings.is_inverted || settings.trees.starts_at_root.unwrap_or(settings.children);
    Plan {
        mode: layout.mode,
        parts,
        sums: sorts.iter().flat_map(|sort| sort.column.sums()).collect(),
        stacks: Stacks {
            are_kept: layout.has_trees,
            has_children: layout.has_children,
            starts_at_root,
            stitches_lbr: settings.stitches_lbr,
            key: settings.trees.key,
            parent,
            needs_parent: settings.needs_parent,
            absorbing: settings.absorbing.clone(),
        },
        hides_unresolved: settings.hides_unresolved,
        symbol_filter: settings.symbol_filter.clone(),
        full_source_path: settings.full_source_path,
        time_quantum: settings.time_quantum,
        keeps_instructions: false,
    }
}

fn check(settings: &Settings, plan: &Plan, contents: &Contents) -> Result<(), LayoutError> {
    let wants_stacks = settings.trees.is_asked_for || plan.stacks.parent.is_some();
    let wants_switches = settings.prefers_latency
        || plan.sums.contains(&Sum::Latency)
        || plan.parts.contains(&Part::Parallelism);
    match plan.mode {
        _ if wants_stacks && contents.lacks(sample_type::CALLCHAIN) => Err(LayoutError::NoCallChains),
        Mode::Branches if contents.lacks(sample_type::BRANCH_STACK) => Err(LayoutError::NoBranches),
        Mode::Memory if contents.lacks(sample_type::DATA_SRC) => Err(LayoutError::NoDataSource),
        _ if wants_switches && !contents.has_switches => Err(LayoutError::NoSwitches),
        _ => Ok(()),
    }
}
