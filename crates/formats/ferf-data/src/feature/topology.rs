//! The features that describe the machine's CPUs, caches and memory.

use super::{Text, expect_version_1};
use crate::bytes::Cursor;
use crate::{CpuSet, Malformed};

/// Which CPUs share a socket, a die or a core. Each entry is a CPU list such as `0-3`.
#[derive(Debug, Clone, Default)]
pub struct CpuTopology {
    pub sockets: Vec<Text>,
    pub dies: Vec<Text>,
    pub threads: Vec<Text>,
    /// By CPU number. Empty in old recordings.
    pub places: Vec<CpuPlace>,
}

/// Where one CPU lies.
#[derive(Debug, Clone, Copy)]
pub struct CpuPlace {
    pub core: i32,
    pub die: i32,
    pub socket: i32,
}

impl CpuTopology {
    pub(super) fn parse(c: &mut Cursor, cpus: u32) -> Result<CpuTopology, Malformed> {
        let mut topology = CpuTopology {
            sockets: c.list(Cursor::sized_string)?,
            threads: c.list(Cursor::sized_string)?,
            ..CpuTopology::default()
        };
        // Each generation of recorders appended a part. Fewer than eight bytes are a pipe's padding.
        if c.rest().len() >= 8 {
            topology.places =
                c.repeat(cpus.into(), |c| Ok(CpuPlace { core: c.i32()?, socket: c.i32()?, die: 0 }))?;
        }
        if c.rest().len() >= 8 {
            topology.dies = c.list(Cursor::sized_string)?;
            for place in &mut topology.places {
                place.die = c.i32()?;
            }
        }
        Ok(topology)
    }
}

/// A NUMA node, with its memory in kB.
#[derive(Debug, Clone)]
pub struct NumaNode {
    pub number: u32,
    pub total_memory: u64,
    pub free_memory: u64,
    pub cpus: Text,
}

impl NumaNode {
    pub(super) fn parse(c: &mut Cursor) -> Result<NumaNode, Malformed> {
        Ok(NumaNode {
            number: c.u32()?,
            total_memory: c.u64()?,
            free_memory: c.u64()?,
            cpus: c.sized_string()?,
        })
    }
}

/// One CPU cache.
#[derive(Debug, Clone)]
pub struct Cache {
    pub level: u32,
    pub line_size: u32,
    pub sets: u32,
    pub ways: u32,
    pub kind: Text,
    pub size: Text,
    pub cpus: Text,
}

impl Cache {
    pub(super) fn parse_all(c: &mut Cursor) -> Result<Vec<Cache>, Malformed> {
        expect_version_1(c.u32()?.into())?;
        c.list(|c| {
            Ok(Cache {
                level: c.u32()?,
                line_size: c.u32()?,
                sets: c.u32()?,
                ways: c.u32()?,
                kind: c.sized_string()?,
                size: c.sized_string()?,
                cpus: c.sized_string()?,
            })
        })
    }
}

/// Which blocks of physical memory belong to which node.
#[derive(Debug, Clone)]
pub struct MemoryTopology {
    /// In bytes.
    pub block_size: u64,
    /// Each node's number and the numbers of its blocks.
    pub nodes: Vec<(u64, CpuSet)>,
}

impl MemoryTopology {
    pub(super) fn parse(c: &mut Cursor) -> Result<MemoryTopology, Malformed> {
        expect_version_1(c.u64()?)?;
        let (block_size, count) = (c.u64()?, c.u64()?);
        let nodes = c.repeat(count, |c| {
            let (node, _size, bits) = (c.u64()?, c.u64()?, c.u64()?);
            Ok((node, CpuSet::from_mask(c.words(bits.div_ceil(64))?.iter(), 64)))
        })?;
        Ok(MemoryTopology { block_size, nodes })
    }
}

/// The scheduler's domains, from `perf sched stats record`.
#[derive(Debug, Clone)]
pub struct CpuDomains {
    pub schedstat_version: u32,
    pub most_domains: u32,
    /// Each online CPU and its domains.
    pub cpus: Vec<(u32, Vec<Domain>)>,
}

/// One scheduling domain.
#[derive(Debug, Clone)]
pub struct Domain {
    pub number: u32,
    pub name: Option<Text>,
    pub mask: Text,
    pub list: Text,
}

impl CpuDomains {
    pub(super) fn parse(c: &mut Cursor, online: u32) -> Result<CpuDomains, Malformed> {
        let (schedstat_version, most_domains) = (c.u32()?, c.u32()?);
        let domain = |c: &mut Cursor| {
            Ok(Domain {
                number: c.u32()?,
                name: (schedstat_version >= 17).then(|| c.sized_string()).transpose()?,
                mask: c.sized_string()?,
                list: c.sized_string()?,
            })
        };
        let cpus = c.repeat(online.into(), |c| Ok((c.u32()?, c.list(domain)?)))?;
        Ok(CpuDomains { schedstat_version, most_domains, cpus })
    }
}
