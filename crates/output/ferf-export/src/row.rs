//! The rows of an export. Ids count from 1 in each table, and 0 stands for "unknown" or "none".

use std::borrow::Cow;

/// A name from a recording or a binary: any bytes.
pub type Name<'a> = Cow<'a, [u8]>;

/// Where rows go.
pub trait Outlet {
    /// Ends the export.
    type Error;

    /// Takes the next row.
    fn put(&mut self, row: &Row) -> Result<(), Self::Error>;
}

impl<O: Outlet + ?Sized> Outlet for Box<O> {
    type Error = O::Error;

    #[inline]
    fn put(&mut self, row: &Row) -> Result<(), O::Error> {
        (**self).put(row)
    }
}

/// One argument of a row. Numbers from 2^63 up are negative, since databases have no wider integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    Integer(i64),
    Text(&'a [u8]),
    Null,
}

trait AsValue {
    fn as_value(&self) -> Value<'_>;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl AsValue for $type {
            #[inline]
            fn as_value(&self) -> Value<'_> {
                Value::Integer(*self as i64)
            }
        }
    )*};
}
integers!(bool u8 u16 i32 u64);

impl AsValue for Name<'_> {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl<T: AsValue> AsValue for Option<T> {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::as_value)
    }
}

/// Declares each table's struct. The fields before `+` are the arguments of perf's callback, in order.
macro_rules! rows {
    ($(
        $(#[$doc:meta])* $name:ident $(<$life:lifetime>)? = $callback:literal {
            $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
            $(+ $($(#[$extra_doc:meta])* $extra:ident: $extra_type:ty,)*)?
        }
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Debug, Clone, Default, PartialEq, Eq)]
            pub struct $name $(<$life>)? {
                $($(#[$field_doc])* pub $field: $type,)*
                $($($(#[$extra_doc])* pub $extra: $extra_type,)*)?
            }
        )*

        /// A row of any table.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Row<'a> {
            $($name($name $(<$life>)?),)*
        }

        /// The kinds of row.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Table {
            $($name,)*
        }

        impl Table {
            /// Each at the index that `as usize` gives it.
            pub const ALL: &[Table] = &[$(Table::$name,)*];

            /// The function of a perf script that receives such rows.
            pub fn callback(self) -> &'static str {
                match self {
                    $(Table::$name => $callback,)*
                }
            }
        }

        impl Row<'_> {
            /// Which table it belongs to.
            #[inline]
            pub fn table(&self) -> Table {
                match self {
                    $(Row::$name(_) => Table::$name,)*
                }
            }

            /// Calls `read` with the arguments of perf's callback.
            #[inline]
            pub fn with_values<T>(&self, read: impl FnOnce(&[Value]) -> T) -> T {
                match self {
                    $(Row::$name(row) => read(&[$(row.$field.as_value(),)*]),)*
                }
            }
        }
    };
}

rows! {
    /// An event that has samples.
    Event<'a> = "evsel_table" {
        id: u64,
        name: Name<'a>,
        +
        /// What its periods are of: the event itself, or a kind of elapsed time.
        measure: Name<'a>,
        unit: &'static str,
    }

    /// The recorded machine.
    Machine<'a> = "machine_table" {
        id: u64,
        /// -1 for the host.
        pid: i32,
        root_dir: Name<'a>,
    }

    /// A thread. A tid that is used again makes a new row.
    Thread = "thread_table" {
        id: u64,
        machine_id: u64,
        /// The row of the process's main thread.
        process_id: u64,
        pid: i32,
        tid: i32,
    }

    /// A name that a thread took.
    Comm<'a> = "comm_table" {
        id: u64,
        name: Name<'a>,
        thread_id: u64,
        time: u64,
        is_exec: bool,
    }

    /// Ties a thread to the command that its process ran.
    CommThread = "comm_thread_table" {
        id: u64,
        comm_id: u64,
        thread_id: u64,
    }

    /// A binary, the kernel, a module or a region of memory.
    Dso<'a> = "dso_table" {
        id: u64,
        machine_id: u64,
        short_name: Name<'a>,
        long_name: Name<'a>,
        /// In hexadecimal, or empty.
        build_id: Name<'a>,
    }

    /// A function, one place where a function was inlined, or one address without a symbol.
    Symbol<'a> = "symbol_table" {
        id: u64,
        dso_id: u64,
        start: u64,
        end: u64,
        binding: u8,
        name: Name<'a>,
        +
        /// Where it starts in its binary, wherever that was loaded.
        relative_start: u64,
        is_inlined: bool,
    }

    /// The name of a combination of branch flags.
    BranchType<'a> = "branch_type_table" {
        id: i32,
        name: Name<'a>,
    }

    /// A sample. The `to_` fields describe the address of a page fault or the target of a branch.
    Sample = "sample_table" {
        id: u64,
        event_id: u64,
        machine_id: u64,
        thread_id: u64,
        /// The command of the process, not the name of the thread.
        comm_id: u64,
        dso_id: u64,
        symbol_id: u64,
        symbol_offset: u64,
        ip: u64,
        time: u64,
        cpu: i32,
        to_dso_id: u64,
        to_symbol_id: u64,
        to_symbol_offset: u64,
        to_ip: u64,
        period: u64,
        weight: u64,
        transaction: u64,
        data_source: u64,
        branch_type: i32,
        in_transaction: bool,
        call_path_id: u64,
        instructions: u64,
        cycles: u64,
        flags: i32,
        sample_id: u64,
        stream_id: u64,
        instruction_latency: u16,
        +
        physical_address: u64,
    }

    /// A node in the tree of stacks. Row 1 is the root, and stands for no frame.
    CallPath = "call_path_table" {
        id: u64,
        parent_id: u64,
        symbol_id: u64,
        /// 0 unless nothing was mapped at the address.
        ip: u64,
    }

    /// One side's report of a context switch.
    ContextSwitch = "context_switch_table" {
        id: u64,
        machine_id: u64,
        time: u64,
        cpu: i32,
        thread_out_id: u64,
        comm_out_id: u64,
        thread_in_id: u64,
        comm_in_id: u64,
        /// 0 for in, 1 for out, 3 for preempted.
        flags: i32,
    }

    /// A call in a hardware trace. It comes when it ends, so after those that it made.
    Call = "call_return_table" {
        id: u64,
        thread_id: u64,
        comm_id: u64,
        call_path_id: u64,
        call_time: u64,
        return_time: u64,
        branches: u64,
        /// The samples of the call and of the return.
        call_id: u64,
        return_id: u64,
        parent_call_path_id: u64,
        flags: i32,
        parent_id: u64,
        instructions: u64,
        cycles: u64,
    }

    /// The line of a sampled address. It follows the first sample there.
    SourceLine<'a> = "source_line_table" {
        symbol_id: u64,
        symbol_offset: u64,
        /// The function's own line: for inlined code, the one that calls it.
        file: Name<'a>,
        line: u64,
        /// The line in the innermost inlined function.
        inlined_file: Name<'a>,
        inlined_line: u64,
    }

    /// One field of a tracepoint's sample, which it follows. It has either a number or a text.
    Field<'a> = "tracepoint_field_table" {
        sample_id: u64,
        name: Name<'a>,
        number: Option<u64>,
        text: Option<Name<'a>>,
    }

    /// The raw data of a sample that a trace decoder made. It follows that sample, and must stay the last table.
    TraceEvent<'a> = "synth_data" {
        sample_id: u64,
        /// The event's config.
        kind: u64,
        raw: Name<'a>,
    }
}

/// Bits of `flags`.
impl Call {
    /// The trace does not show the call.
    pub const NO_CALL: i32 = 1;
    /// Nor the return.
    pub const NO_RETURN: i32 = 2;
    /// The function was entered by a jump, as in a tail call.
    pub const JUMP: i32 = 4;
}
