//! The value of each [`Part`] and [`Sum`] for one event.

use ferf_data::feature::{Feature, id};
use ferf_data::{Branch, CpuMode, DataSource, Sample};
use ferf_profile::Note;
use ferf_session::{Item, MappedAddress};
use foldhash::HashMap;

use crate::callers::PathSums;
use crate::names::{Function, KnownTexts, NONE, Names};
use crate::sites::Site;
use crate::{Part, Plan, Sum, source};

/// One event: a sample, or one of its branches.
pub(super) struct Facts<'a> {
    pub item: &'a Item<'a>,
    pub sample: &'a Sample<'a>,
    pub note: &'a Note,
    /// A text: the thread's name.
    pub comm: u32,
    /// By [`End`](crate::End).
    pub sites: [u32; 3],
    pub parent: u32,
    pub branch: Option<Branch>,
    pub period: u64,
    pub latency: u64,
    pub weight: u64,
    pub is_filtered: bool,
}

impl<'a> Facts<'a> {
    #[inline]
    pub fn amount(&self, sum: Sum) -> u64 {
        let period_if = |condition: bool| if condition { self.period } else { 0 };
        match sum {
            Sum::Period | Sum::Children => self.period,
            Sum::Samples => 1,
            Sum::Latency | Sum::ChildrenLatency => self.latency,
            Sum::KernelPeriod => period_if(self.item.record.cpu_mode() == CpuMode::Kernel),
            Sum::UserPeriod => period_if(self.item.record.cpu_mode() == CpuMode::User),
            Sum::Weight => self.weight,
            Sum::InstructionLatency => self.sample.instruction_latency.into(),
            Sum::Weight3 => self.sample.weight3.into(),
            Sum::Class(classes, class) => period_if(classes.class_of(self.source()) == class),
        }
    }

    /// The sums of a path that has only this sample.
    #[inline(always)]
    pub fn path_sums(&self) -> PathSums {
        let first = (self.sample.stamp.time, self.item.task.tid, self.comm);
        PathSums {
            period: self.period,
            latency: self.latency,
            samples: 1,
            first,
            is_filtered: self.is_filtered,
        }
    }

    /// All that the parts of a plain sample of a hardware trace can depend on. `None` for any other.
    #[inline]
    pub fn of_trace(&self) -> Option<[u64; 9]> {
        let (traced, note) = (self.item.traced()?, self.note);
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        (self.branch.is_none() && self.sample.raw.is_none()).then(|| {
            [
                traced.time,
                traced.addr,
                traced.physical_addr,
                traced.data_source.0,
                pair(traced.weight, traced.cpu as u32),
                pair(self.sites[0], self.parent),
                pair(self.item.task.tid as u32, self.comm),
                pair(note.parallelism, traced.mode as u32),
                traced.ip,
            ]
        })
    }

    fn source(&self) -> DataSource {
        self.sample.data_source.unwrap_or(DataSource::UNKNOWN)
    }

    fn mapped_data(&self) -> MappedAddress<'a> {
        self.item.task.locate(self.item.record.cpu_mode(), self.sample.addr)
    }
}

pub(super) struct Valuer<'a> {
    plan: &'a Plan,
    names: &'a Names,
    texts: KnownTexts,
    /// By the number of the binary.
    data_dsos: HashMap<u32, u32>,
    /// By the number of the binary and the symbol's virtual address.
    data_symbols: HashMap<(u32, u64), u32>,
    scratch: Vec<u8>,
}

impl<'a> Valuer<'a> {
    pub fn new(plan: &'a Plan, names: &'a Names) -> Valuer<'a> {
        Valuer {
            plan,
            names,
            texts: KnownTexts::default(),
            data_dsos: HashMap::default(),
            data_symbols: HashMap::default(),
            scratch: Vec::new(),
        }
    }

    /// Signed values keep their sign.
    #[inline]
    pub fn value(&mut self, part: Part, facts: &Facts, sites: &[&Site; 3]) -> u64 {
        let Facts { item, sample, note, branch, .. } = facts;
        match part {
            Part::Dso(end)
            | Part::Function(end)
            | Part::Offset(end)
            | Part::Address(end)
            | Part::Line(end) => sites[end as usize].value(part),
            Part::File | Part::SymbolSize | Part::MappingSize => sites[0].value(part),
            Part::Tid => item.task.tid as u64,
            Part::Pid => item.task.pid as u64,
            Part::Comm => facts.comm.into(),
            Part::Parent => facts.parent.into(),
            Part::Cpu => sample.stamp.cpu as i32 as u64,
            Part::Socket => socket(item.header(), sample.stamp.cpu) as u64,
            Part::CpuMode => item.record.cpu_mode() as u64,
            Part::Parallelism => note.parallelism.into(),
            Part::Time => sample.stamp.time - sample.stamp.time % self.plan.time_quantum.max(1),
            Part::Cgroup => sample.cgroup,
            Part::Transaction => sample.transaction,
            Part::CodePageSize => sample.code_page_size,
            Part::Weight => facts.weight,
            Part::InstructionLatency => sample.instruction_latency.into(),
            Part::Weight3 => sample.weight3.into(),
            Part::Prediction => {
                branch.map_or(0, |it| if it.predicted { 1 } else { 2 * u64::from(it.mispredicted) })
            }
            Part::InTransaction => branch.is_some_and(|branch| branch.in_transaction).into(),
            Part::Aborted => branch.is_some_and(|branch| branch.aborted).into(),
            Part::Cycles => branch.map_or(0, |branch| branch.cycles.into()),
            Part::DataAddress => sample.addr,
            Part::DataDso => self.data_dso(facts).into(),
            Part::DataLine => {
                let offset =
                    facts.mapped_data().place_without_symbol().map_or(sample.addr, |place| place.offset);
                offset & !(source::CACHE_LINE - 1)
            }
            Part::DataOwner => {
                let is_private = facts.mapped_data().dso().is_some_and(|dso| dso.binary().is_none());
                if is_private { item.task.pid as u64 } else { 0 }
            }
            Part::PhysicalAddress => sample.physical_addr,
            Part::DataPageSize => sample.data_page_size,
            Part::Source(aspect) => facts.source().only(aspect).0,
            Part::CommWithoutDigits
            | Part::CgroupName
            | Part::Trace
            | Part::FieldBytes { .. }
            | Part::FieldText { .. } => {
                self.scratch.clear();
                let text = put_text(&mut self.scratch, part, item, sample);
                text.map_or(NONE, |()| self.texts.number(&self.scratch, self.names)).into()
            }
        }
    }

    fn data_dso(&mut self, facts: &Facts) -> u32 {
        let mapped = facts.mapped_data();
        let mut number = |name| self.texts.number(name, self.names);
        match mapped.dso() {
            Some(dso) => {
                *self.data_dsos.entry(mapped.key().binary).or_insert_with(|| number(dso.short_name()))
            }
            None => mapped.place_without_symbol().map_or(NONE, |place| number(place.short_name)),
        }
    }

    /// The symbol that holds the data address, as a function with virtual bounds.
    pub fn data_symbol(&mut self, facts: &Facts) -> u32 {
        let mapped = facts.mapped_data();
        let Some(symbol) = mapped.place().and_then(|place| place.symbol) else { return NONE };
        let start = mapped.address.wrapping_sub(symbol.offset);
        *self.data_symbols.entry((mapped.key().binary, start)).or_insert_with(|| {
            let (name, end) =
                (self.names.number_text(symbol.name), start.wrapping_add(symbol.end - symbol.start));
            let is_data = symbol.is_data;
            self.names.functions.intern(&Function {
                name,
                dso: NONE,
                start,
                end,
                is_inlined: false,
                is_data,
                level: 0,
            })
        })
    }
}

pub(crate) fn socket(header: &ferf_data::Header, cpu: u32) -> i32 {
    match header.features.get(id::CPU_TOPOLOGY) {
        Some(Feature::CpuTopology(topology)) => {
            topology.places.get(cpu as usize).map_or(-1, |place| place.socket)
        }
        _ => -1,
    }
}

/// With `<N>` for each run of digits.
pub(crate) fn without_digits(name: &[u8]) -> Vec<u8> {
    let runs = name.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    runs.flat_map(|run| if run[0].is_ascii_digit() { b"<N>" } else { run }).copied().collect()
}

/// `None` if the sample has no such text.
fn put_text(out: &mut Vec<u8>, part: Part, item: &Item, sample: &Sample) -> Option<()> {
    let index = item.event_index()?;
    let payload = || item.tracepoint(index).zip(sample.raw);
    match part {
        Part::CommWithoutDigits => out.extend(without_digits(item.task.comm)),
        Part::CgroupName => out.extend_from_slice(item.cgroup()?),
        Part::Trace => payload().map(|(format, raw)| format.render(raw, &item.task, out))?,
        Part::FieldBytes { event, field } if event == index => {
            let (format, raw) = payload()?;
            out.extend_from_slice(format.all_fields().get(field)?.bytes(raw)?);
        }
        Part::FieldText { event, field, raw: is_raw } if event == index => {
            let (format, raw) = payload()?;
            let field = format.all_fields().get(field)?;
            if !is_raw {
                format.render(raw, &item.task, out);
            }
            // The word `name=value` of the tracepoint's own text, if there is one.
            let value =
                |word: &[u8]| Some(word.strip_prefix(field.name().as_bytes())?.strip_prefix(b"=")?.to_vec());
            let printed = out.split(|&byte| byte == b' ').find_map(value);
            out.clear();
            match printed {
                Some(printed) => out.extend(printed),
                None => field.render(raw, out),
            }
        }
        _ => return None,
    }
    Some(())
}
