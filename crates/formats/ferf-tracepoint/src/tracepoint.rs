//! One tracepoint, from its tracefs `format` file.

use std::sync::Arc;

use crate::program::{Context, Program};
use crate::tracing_data::KernelStrings;
use crate::{Error, Field, KernelNames, Machine, fallback};

/// A tracepoint's fields and its compiled `print fmt`.
#[derive(Debug)]
pub struct Tracepoint {
    system: String,
    name: String,
    id: u64,
    /// The common fields, then the tracepoint's own.
    fields: Vec<Field>,
    common: usize,
    /// `None` when the `print fmt` uses more of C than a reader outside the kernel can run.
    program: Option<Program>,
    strings: Arc<KernelStrings>,
}

impl Tracepoint {
    /// The tables by which its text names flags and constants.
    pub fn name_tables(&self) -> Vec<crate::NameTable<'_>> {
        let mut tables = Vec::new();
        for argument in self.program.iter().flat_map(Program::arguments) {
            argument.collect_tables(&self.fields, &mut tables);
        }
        tables
    }

    /// Reads a `format` file of the running kernel.
    pub fn parse(system: &str, format: &[u8]) -> Result<Tracepoint, Error> {
        Tracepoint::compile(system, format, Machine::HOST, Arc::default())
    }

    pub(crate) fn compile(
        system: &str,
        format: &[u8],
        machine: Machine,
        strings: Arc<KernelStrings>,
    ) -> Result<Tracepoint, Error> {
        const PRINT: &[u8] = b"\nprint fmt:";
        let (head, print) = match memchr::memmem::find(format, PRINT) {
            Some(at) => (&format[..at], &format[at + PRINT.len()..]),
            None => (format, &[][..]),
        };
        let head = String::from_utf8_lossy(head);
        let invalid = |line| Error::Format { system: system.to_owned(), line };
        let value = |key| head.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let name = value("name:").ok_or_else(|| invalid("name"))?.to_owned();
        let id = value("ID:").and_then(|id| id.parse().ok()).ok_or_else(|| invalid("ID"))?;

        let fields = head.lines().filter(|line| line.trim_start().starts_with("field"));
        let fields: Option<Vec<_>> = fields.map(|line| Field::parse(line, machine)).collect();
        let fields = fields.ok_or_else(|| invalid("field"))?;
        let common = fields.iter().take_while(|field| field.name().starts_with("common_")).count();
        let program = Program::compile(print, &fields, machine);
        Ok(Tracepoint { system: system.to_owned(), name, id, fields, common, program, strings })
    }

    /// The part before the colon in `sched:sched_switch`.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The part after the colon in `sched:sched_switch`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number by which an attribute's `config` selects it.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its own fields, in the order of the payload.
    pub fn fields(&self) -> &[Field] {
        &self.fields[self.common..]
    }

    /// The fields with which every payload starts: `common_type`, `common_pid` and so on.
    pub fn common_fields(&self) -> &[Field] {
        &self.fields[..self.common]
    }

    /// The common fields, then its own.
    pub fn all_fields(&self) -> &[Field] {
        &self.fields
    }

    /// A field of either sort.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    /// Appends the text of a payload to `out`. What lies outside `raw` prints as 0 or as nothing.
    pub fn render(&self, raw: &[u8], kernel: &dyn KernelNames, out: &mut Vec<u8>) {
        match &self.program {
            Some(program) => program.run(&Context { raw, kernel, strings: &self.strings }, out),
            None => fallback::render(self.fields(), raw, out),
        }
    }
}
