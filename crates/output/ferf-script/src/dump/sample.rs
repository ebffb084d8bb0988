//! A sample's fields, as `-D` lists them.

use ferf_data::attr::sample_type as field;
use ferf_data::{BranchStack, Counters, Error, Registers, Words, context};
use ferf_session::Item;

use ferf_text::{Hex, Put, branch, page_size, put, registers};

pub fn put_sample(out: &mut Vec<u8>, item: &Item) -> Result<(), Error> {
    let sample = item.stored_sample()?;
    let Some(attr) = item.writer().map(|event| &event.attr) else { return Ok(()) };
    put!(out, "(IP, {:#x}): {}/{}: {}", item.record.misc, sample.stamp.pid, sample.stamp.tid, Hex(sample.ip));
    put!(out, " period: {} addr: {}\n", sample.period, Hex(sample.addr));
    if attr.samples(field::CALLCHAIN)
        && let Some(chain) = sample.callchain
    {
        if attr.has_branch_call_stack()
            && let Some(stack) = sample.branches
        {
            put_lbr_chain(out, chain, &stack);
        }
        put_chain(out, chain);
        if item.pending_cookie(&sample).is_some() {
            out.put(b"...... (deferred)\n");
        }
    }
    if let Some(stack) = &sample.branches {
        if attr.has_branch_call_stack() {
            put!(out, "... branch callstack: nr:{}\n", stack.iter().len() + 1);
            put_addresses(out, lbr_addresses(stack));
        } else {
            put_branches(out, stack);
        }
        put_branch_counters(out, item, stack);
    }
    for (which, dump) in [("user", &sample.user_registers), ("intr", &sample.interrupt_registers)] {
        dump.iter().for_each(|dump| put_registers(out, item, which, dump));
    }
    if let Some(stack) = sample.user_stack {
        put!(out, "... ustack: size {}, offset {:#x}\n", stack.bytes.len(), stack.position);
    }
    if attr.samples(field::WEIGHT_STRUCT) {
        put!(out, "... weight: {},{:#x},{:#x}\n", sample.weight, sample.instruction_latency, sample.weight3);
    } else if attr.samples(field::WEIGHT) {
        put!(out, "... weight: {}\n", sample.weight);
    }
    for (field, line) in [
        (
            field::DATA_SRC,
            &(|| format!(" . data_src: {:#x}", sample.data_source.unwrap_or_default().0))
                as &dyn Fn() -> String,
        ),
        (field::PHYS_ADDR, &|| format!(" .. phys_addr: {:#x}", sample.physical_addr)),
        (field::DATA_PAGE_SIZE, &|| format!(" .. data page size: {}", page_size(sample.data_page_size))),
        (field::CODE_PAGE_SIZE, &|| format!(" .. code page size: {}", page_size(sample.code_page_size))),
        (field::TRANSACTION, &|| format!("... transaction: {:x}", sample.transaction)),
    ] {
        if attr.samples(field) {
            put!(out, "{}\n", line());
        }
    }
    sample.counters.iter().for_each(|counters| put_counters(out, counters));
    Ok(())
}

pub fn put_deferred(out: &mut Vec<u8>, item: &Item, cookie: u64, frames: Words) -> Result<(), Error> {
    let stamp = item.stamp()?;
    put!(out, "(IP, {:#x}): {}/{}: {}\n", item.record.misc, stamp.pid, stamp.tid, Hex(cookie));
    if item.writer().is_some_and(|event| event.attr.samples(field::CALLCHAIN)) {
        put_chain(out, frames);
    }
    Ok(())
}

fn put_addresses(out: &mut Vec<u8>, addresses: impl Iterator<Item = u64>) {
    addresses.enumerate().for_each(|(index, address)| put!(out, "..... {index:2}: {address:016x}\n"));
}

/// The target of the newest call, then the source of every call.
fn lbr_addresses<'a>(stack: &BranchStack<'a>) -> impl Iterator<Item = u64> + use<'a> {
    stack.iter().take(1).map(|newest| newest.to).chain(stack.iter().map(|call| call.from))
}

fn put_lbr_chain(out: &mut Vec<u8>, chain: Words, stack: &BranchStack) {
    if let Some(user) =
        chain.iter().position(|entry| entry == context::USER).filter(|_| stack.iter().len() > 0)
    {
        put!(out, "... LBR call chain: nr:{}\n", user + stack.iter().len() + 2);
        put_addresses(out, chain.iter().take(user + 1).chain(lbr_addresses(stack)));
    }
}

fn put_chain(out: &mut Vec<u8>, chain: Words) {
    put!(out, "... FP chain: nr:{}\n", chain.len());
    for (index, entry) in chain.iter().enumerate() {
        let marker = match entry {
            context::HYPERVISOR => " (PERF_CONTEXT_HV)",
            context::KERNEL => " (PERF_CONTEXT_KERNEL)",
            context::USER => " (PERF_CONTEXT_USER)",
            context::USER_DEFERRED => " (PERF_CONTEXT_USER_DEFERRED)",
            context::GUEST => " (PERF_CONTEXT_GUEST)",
            context::GUEST_KERNEL => " (PERF_CONTEXT_GUEST_KERNEL)",
            context::GUEST_USER => " (PERF_CONTEXT_GUEST_USER)",
            _ => "",
        };
        put!(out, "..... {index:2}: {entry:016x}{marker}\n");
    }
}

fn put_branches(out: &mut Vec<u8>, stack: &BranchStack) {
    put!(out, "... branch stack: nr:{}\n", stack.iter().len());
    for (index, entry) in stack.iter().enumerate() {
        put!(out, "..... {index:2}: {:016x} -> {:016x} {} cycles ", entry.from, entry.to, entry.cycles);
        let flags = [entry.mispredicted, entry.predicted, entry.aborted, entry.in_transaction];
        out.extend(b"MPAT".iter().zip(flags).map(|(&letter, is_set)| if is_set { letter } else { b' ' }));
        let (kind, speculation) =
            (branch::kind_name(&entry), branch::speculation_name(&entry).unwrap_or_default());
        put!(out, " {:x} {kind} {speculation}\n", entry.reserved);
    }
}

fn put_branch_counters(out: &mut Vec<u8>, item: &Item, stack: &BranchStack) {
    let Some(counters) = stack.counters else { return };
    let capability = |name| item.header().features.pmu_capability(name).unwrap_or(0);
    let (width, most) = (capability("branch_counter_width"), capability("branch_counter_nr"));
    put!(
        out,
        "... branch stack counters: nr:{} (counter width: {width} max counter nr:{most})\n",
        counters.len()
    );
    put_addresses(out, counters.iter());
}

fn put_registers(out: &mut Vec<u8>, item: &Item, which: &str, dump: &Registers) {
    let abi = ["none", "32-bit", "64-bit"].get(dump.abi as usize).unwrap_or(&"unknown");
    put!(out, "... {which} regs: mask {:#x} ABI {abi}\n", dump.mask);
    for (number, value) in dump.iter() {
        put!(out, ".... {:5} {value:#018x}\n", registers::name(item.task.arch(), number));
    }
}

fn put_counters(out: &mut Vec<u8>, counters: &Counters) {
    out.put(b"... sample_read:\n");
    for (which, time) in [("enabled", counters.time_enabled), ("running", counters.time_running)] {
        if let Some(time) = time {
            put!(out, "...... time {which} {time:016x}\n");
        }
    }
    if counters.is_group() {
        put!(out, ".... group nr {}\n", counters.iter().len());
    }
    for counter in counters.iter() {
        put!(out, "..... id {:016x}, value {:016x}", counter.id.unwrap_or_default(), counter.value);
        if let Some(lost) = counter.lost {
            put!(out, ", lost {lost}");
        }
        out.push(b'\n');
    }
}
