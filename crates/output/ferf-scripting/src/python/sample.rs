//! A sample as the dictionary that perf gives to handlers.

use ferf_data::attr::{read_format, sample_type};
use ferf_data::{BranchStack, DataSource, Registers, Sample};
use ferf_session::stack::{Engine, Frame, Line, Located, Resolver, SiteFunction, SiteId, Tables};
use ferf_session::{Item, MappedAddress, Traced};

use super::Setting;
use super::pickle::Pickle;
use ferf_text::code::{put_source_line, put_symbol};
use ferf_text::{memory, registers, trace};

/// The size of the structure in perf 7.3, which scripts unpack.
const ATTR_SIZE: usize = 144;

pub struct SampleWriter<'a> {
    setting: Setting,
    resolver: Resolver<'a>,
    stack: Vec<Frame>,
    /// By [`SiteId`]: the frame of each of its functions. Empty until it is needed.
    sites: Vec<Vec<PickledFrame>>,
}

/// The pairs of a frame's dictionary that are the same for all addresses of a site.
#[derive(Clone)]
struct PickledFrame {
    /// Empty without a symbol.
    symbol: Vec<u8>,
    line_and_dso: Vec<u8>,
}

impl<'a> SampleWriter<'a> {
    pub fn new(setting: Setting, engine: &'a Engine) -> Self {
        SampleWriter { setting, resolver: engine.resolver(), stack: Vec::new(), sites: Vec::new() }
    }

    /// A list with a dictionary for each frame.
    pub fn put_callchain<'p>(&mut self, out: &'p mut Pickle, item: &Item, sample: &Sample) -> &'p mut Pickle {
        self.stack.clear();
        if self.setting.shows_stacks {
            self.resolver.frames(&item.sampled(sample), &mut self.stack);
        }
        out.list(|out| {
            for &frame in &self.stack {
                let Located { site, symbol_offset } = self.resolver.site(&item.task, frame);
                self.sites.resize(self.sites.len().max(site.index() + 1), Vec::new());
                if self.sites[site.index()].is_empty() {
                    self.sites[site.index()] = describe_frames(site, self.resolver.tables(), self.setting);
                }
                for PickledFrame { symbol, line_and_dso } in &self.sites[site.index()] {
                    out.dict(|out| {
                        out.word("ip").int(frame.address.0);
                        if !symbol.is_empty() {
                            out.raw(symbol).word("sym_off").int(symbol_offset);
                        }
                        out.raw(line_and_dso)
                    });
                }
            }
            out
        })
    }

    /// With `has_callchain`, the list that was last remembered is the call chain.
    pub fn put_sample<'p>(
        &mut self,
        out: &'p mut Pickle,
        item: &Item,
        sample: &Sample,
        has_callchain: bool,
    ) -> &'p mut Pickle {
        let (index, mode) = (item.event_index().unwrap_or_default(), item.record.cpu_mode());
        let attr = &item.header().events[index].attr;
        let mut attr_bytes = attr.to_bytes(ATTR_SIZE);
        attr_bytes[4..8].copy_from_slice(&attr.size.to_ne_bytes());
        out.dict(|out| {
            out.word("ev_name").text(&item.event_name(index)).word("attr").bytes(&attr_bytes);
            out.word("sample").dict(|out| put_values(out, item, sample));
            out.word("raw_buf").bytes(sample.raw.unwrap_or_default()).word("comm").text(item.task.comm);
            put_place(out, "", &item.task.locate(mode, sample.ip));
            out.word("callchain");
            if has_callchain {
                out.again()
            } else {
                self.put_callchain(out, item, sample)
            };
            out.word("brstack").list(|out| {
                sample.branches.iter().fold(out, |out, stack| put_branches(out, item, stack, self.setting))
            });
            out.word("brstacksym").list(|out| {
                sample.branches.iter().fold(out, |out, stack| put_branch_symbols(out, item, stack))
            });
            for (key, field, dump) in [
                ("iregs", sample_type::REGS_INTR, &sample.interrupt_registers),
                ("uregs", sample_type::REGS_USER, &sample.user_registers),
            ] {
                if attr.samples(field) {
                    out.word(key).text(register_list(item, dump.as_ref()).as_bytes());
                }
            }
            out
        })
    }
}

fn dso_name<'a>(mapped: &MappedAddress<'a>, setting: Setting) -> Option<&'a [u8]> {
    mapped.place_without_symbol().map(|place| if setting.kernel_path { place.long_name } else { place.name })
}

fn describe_frames(site: SiteId, tables: &Tables, setting: Setting) -> Vec<PickledFrame> {
    let site = tables.site(site);
    let describe = |&SiteFunction { function, line }: &SiteFunction| {
        let (function, mut symbol, mut rest) =
            (tables.function(function), Pickle::default(), Pickle::default());
        if let Some(name) = function.name {
            symbol.word("sym").dict(|out| {
                out.word("start").int(function.start.0).word("end").int(function.end.0);
                out.word("binding").int(function.binding).word("name").text(tables.text(name))
            });
        }
        if let Some(Line { file, number }) = line.filter(|_| function.name.is_some()) {
            let mut text = Vec::new();
            put_source_line(&mut text, tables.text(file), number, setting.full_source_path);
            rest.word("sym_srcline").text(&text);
        }
        if let Some(binary) = site.binary.map(|binary| tables.binary(binary)) {
            rest.word("dso").text(if setting.kernel_path { &binary.long_name } else { &binary.name });
        }
        PickledFrame { symbol: symbol.0, line_and_dso: rest.0 }
    };
    site.functions.iter().map(describe).collect()
}

fn put_values<'p>(out: &'p mut Pickle, item: &Item, sample: &Sample) -> &'p mut Pickle {
    let (stamp, attr) = (&sample.stamp, &item.header().events[item.event_index().unwrap_or_default()].attr);
    out.word("id").int(stamp.id).word("stream_id").int(stamp.stream_id);
    // Here alone they are unsigned, so a thread that has gone is 4294967295.
    out.word("pid").int(stamp.pid as u32).word("tid").int(stamp.tid as u32).word("cpu").int(stamp.cpu);
    out.word("ip").int(sample.ip).word("time").int(stamp.time).word("period").int(sample.period);
    out.word("phys_addr").int(sample.physical_addr).word("addr").int(sample.addr);
    for (key, bit, time) in [
        (
            "time_enabled",
            read_format::TOTAL_TIME_ENABLED,
            sample.counters.and_then(|counters| counters.time_enabled),
        ),
        (
            "time_running",
            read_format::TOTAL_TIME_RUNNING,
            sample.counters.and_then(|counters| counters.time_running),
        ),
    ] {
        if attr.read_format & bit != 0 {
            out.word(key).int(time.unwrap_or(0));
        }
    }
    out.word("values").list(|out| match sample.counters {
        Some(counters) => counters.iter().fold(out, |out, counter| {
            out.tuple(|out| {
                out.int(counter.id.unwrap_or(0)).int(counter.value).int(counter.lost.unwrap_or(0))
            })
        }),
        None if attr.read_format & read_format::GROUP != 0 => out,
        None => out.tuple(|out| out.int(0).int(0).int(0)),
    });
    out.word("weight").int(sample.weight).word("ins_lat").int(sample.instruction_latency);
    let (source, mut text) = (sample.data_source.unwrap_or(DataSource::UNKNOWN), Vec::new());
    memory::put_meaning(&mut text, source);
    out.word("transaction")
        .int(sample.transaction)
        .word("datasrc")
        .int(source.0)
        .word("datasrc_decode")
        .text(&text);
    out.word("cpumode").int(item.record.misc & 7);
    if attr.samples(sample_type::ADDR) && attr.names_its_addr() {
        out.word("addr_correlates_sym").bool(true);
        put_place(out, "addr_", &item.task.locate_on_either_side(item.record.cpu_mode(), sample.addr));
    }
    if let Some(&Traced { flags, instructions, cycles, .. }) = item.traced() {
        if flags != 0 {
            out.word("flags").text(trace::flags_in_letters(flags).as_bytes());
            out.word("flags_disp").text(trace::flags_in_words(flags).as_bytes());
        }
        if instructions != 0 && cycles != 0 {
            out.word("insn_cnt").int(instructions).word("cyc_cnt").int(cycles);
        }
    }
    out
}

fn put_place(out: &mut Pickle, prefix: &str, mapped: &MappedAddress) {
    let Some((place, (range, offset))) = mapped.place().zip(mapped.mapping()) else { return };
    let own_id = || mapped.dso()?.binary()?.build_id().map(ferf_data::BuildId::new);
    let build_id = mapped.recorded_identity().and_then(|(_, id)| id).or_else(own_id);
    let key = |name: &str| [prefix, name].concat();
    out.word(&key("dso")).text(place.name);
    out.word(&key("dso_bid")).text(build_id.map(|id| id.to_string()).unwrap_or_default().as_bytes());
    out.word(&key("dso_map_start")).int(range.start).word(&key("dso_map_end")).int(range.end);
    out.word(&key("map_pgoff")).int(offset);
    if let Some(symbol) = place.symbol {
        out.word(&key("symbol")).text(symbol.name).word(&key("symoff")).int(symbol.offset);
    }
}

fn put_branches<'p>(
    out: &'p mut Pickle,
    item: &Item,
    stack: &BranchStack,
    setting: Setting,
) -> &'p mut Pickle {
    let name = |address| {
        dso_name(&item.task.locate_on_either_side(item.record.cpu_mode(), address), setting)
            .unwrap_or(b"[unknown]")
    };
    stack.iter().fold(out, |out, branch| {
        out.dict(|out| {
            out.word("from").int(branch.from).word("to").int(branch.to);
            out.word("mispred").bool(branch.mispredicted).word("predicted").bool(branch.predicted);
            out.word("in_tx")
                .bool(branch.in_transaction)
                .word("abort")
                .bool(branch.aborted)
                .word("cycles")
                .int(branch.cycles);
            out.word("from_dsoname").text(name(branch.from)).word("to_dsoname").text(name(branch.to))
        })
    })
}

fn put_branch_symbols<'p>(out: &'p mut Pickle, item: &Item, stack: &BranchStack) -> &'p mut Pickle {
    let name = |address| {
        let mut text = Vec::new();
        put_symbol(
            &mut text,
            item.task.locate_on_either_side(item.record.cpu_mode(), address).place().as_ref(),
            true,
        );
        text
    };
    let letter = |is_set: bool, letter: &'static str| if is_set { letter } else { "-" };
    stack.iter().fold(out, |out, branch| {
        out.dict(|out| {
            out.word("from").text(&name(branch.from)).word("to").text(&name(branch.to));
            out.word("pred").word(if branch.mispredicted { "M" } else { letter(branch.predicted, "P") });
            out.word("in_tx")
                .word(letter(branch.in_transaction, "X"))
                .word("abort")
                .word(letter(branch.aborted, "A"))
        })
    })
}

fn register_list(item: &Item, dump: Option<&Registers>) -> String {
    let each = |(number, value)| format!("{:>5}:{value:#x} ", registers::name(item.task.arch(), number));
    dump.iter().flat_map(|dump| dump.iter()).map(each).collect()
}
