//! The views: perf's, by their names and columns, and then ours.

use super::schema::Dialect;

const SWITCHES: &str = "context_switches_view";

/// Creates every view.
pub fn create(dialect: Dialect, has_switches: bool) -> String {
    let wanted = all(dialect).into_iter().filter(|(name, _)| has_switches || *name != SWITCHES);
    wanted.map(|(name, query)| format!("CREATE VIEW {name} AS {query};\n")).collect()
}

/// Each view's name and query, after those that it uses.
pub fn all(dialect: Dialect) -> Vec<(&'static str, String)> {
    let is_sqlite = dialect == Dialect::Sqlite;
    let hex = |number: &str| {
        if is_sqlite { format!("printf('%x', {number})") } else { format!("to_hex({number})") }
    };
    let flags = if is_sqlite { "r.flags" } else { "r.flags::varchar" };
    let ipc = match dialect {
        Dialect::Sqlite => "coalesce(round(1.0 * r.insn_count / nullif(r.cyc_count, 0), 2), 0.0)",
        Dialect::Postgres => "coalesce(r.insn_count::float / nullif(r.cyc_count, 0), 0)::numeric(20, 2)",
    };
    let (own_ip, path_ip, parent_ip, to_ip) = (hex("r.ip"), hex("path.ip"), hex("parent.ip"), hex("r.to_ip"));
    vec![
        (
            "machines_view",
            "SELECT id, pid, root_dir,
                CASE WHEN id = 0 THEN 'unknown' WHEN pid <> -1 THEN 'guest' ELSE 'host' END AS host_or_guest
            FROM machines"
                .into(),
        ),
        (
            "dsos_view",
            "SELECT r.id, r.machine_id, machine.host_or_guest, r.short_name, r.long_name, r.build_id
            FROM dsos r LEFT JOIN machines_view machine ON machine.id = r.machine_id"
                .into(),
        ),
        (
            "symbols_view",
            "SELECT r.id, r.name, dsos.short_name AS dso, r.dso_id, r.sym_start, r.sym_end,
                CASE r.binding WHEN 0 THEN 'local' WHEN 1 THEN 'global' ELSE 'weak' END AS binding
            FROM symbols r LEFT JOIN dsos ON dsos.id = r.dso_id"
                .into(),
        ),
        (
            "line_costs_view",
            "SELECT events.name AS event, lines.file, lines.line, symbols.name AS symbol, dsos.short_name AS dso,
                count(*) AS samples, sum(r.period) AS period
            FROM samples r JOIN source_lines lines ON lines.symbol_id = r.symbol_id AND lines.sym_offset = r.sym_offset
            JOIN selected_events events ON events.id = r.evsel_id
            JOIN symbols ON symbols.id = r.symbol_id JOIN dsos ON dsos.id = symbols.dso_id
            GROUP BY 1, 2, 3, 4, 5"
                .into(),
        ),
        (
            "threads_view",
            "SELECT r.id, r.machine_id, machine.host_or_guest, r.process_id, r.pid, r.tid
            FROM threads r LEFT JOIN machines_view machine ON machine.id = r.machine_id"
                .into(),
        ),
        (
            "comm_threads_view",
            "SELECT r.comm_id, comms.comm AS command, r.thread_id, threads.pid, threads.tid
            FROM comm_threads r LEFT JOIN comms ON comms.id = r.comm_id
            LEFT JOIN threads ON threads.id = r.thread_id"
                .into(),
        ),
        (
            "call_paths_view",
            format!(
                "SELECT r.id, {own_ip} AS ip, r.symbol_id, own.name AS symbol, own.dso_id,
                    own_dso.short_name AS dso_short_name, r.parent_id, {parent_ip} AS parent_ip,
                    parent.symbol_id AS parent_symbol_id, caller.name AS parent_symbol,
                    caller.dso_id AS parent_dso_id, caller_dso.short_name AS parent_dso_short_name
                FROM call_paths r LEFT JOIN call_paths parent ON parent.id = r.parent_id
                LEFT JOIN symbols own ON own.id = r.symbol_id
                LEFT JOIN dsos own_dso ON own_dso.id = own.dso_id
                LEFT JOIN symbols caller ON caller.id = parent.symbol_id
                LEFT JOIN dsos caller_dso ON caller_dso.id = caller.dso_id"
            ),
        ),
        (
            "calls_view",
            format!(
                "SELECT r.id, r.thread_id, threads.pid, threads.tid, comms.comm AS command, r.call_path_id,
                    {path_ip} AS ip, path.symbol_id, symbols.name AS symbol, r.call_time, r.return_time,
                    r.return_time - r.call_time AS elapsed_time, r.branch_count, r.insn_count, r.cyc_count,
                    {ipc} AS IPC, r.call_id, r.return_id,
                    CASE r.flags WHEN 0 THEN '' WHEN 1 THEN 'no call' WHEN 2 THEN 'no return'
                        WHEN 3 THEN 'no call/return' WHEN 6 THEN 'jump' ELSE {flags} END AS flags,
                    r.parent_call_path_id, r.parent_id
                FROM calls r LEFT JOIN threads ON threads.id = r.thread_id
                LEFT JOIN comms ON comms.id = r.comm_id
                LEFT JOIN call_paths path ON path.id = r.call_path_id
                LEFT JOIN symbols ON symbols.id = path.symbol_id"
            ),
        ),
        (
            "samples_view",
            format!(
                "SELECT r.id, r.time, r.cpu, threads.pid, threads.tid, comms.comm AS command,
                    events.name AS event, {own_ip} AS ip_hex, symbols.name AS symbol, r.sym_offset,
                    dsos.short_name AS dso_short_name, {to_ip} AS to_ip_hex, target.name AS to_symbol,
                    r.to_sym_offset, target_dso.short_name AS to_dso_short_name,
                    branch_types.name AS branch_type_name, r.in_tx, r.insn_count, r.cyc_count,
                    {ipc} AS IPC, r.flags
                FROM samples r LEFT JOIN threads ON threads.id = r.thread_id
                LEFT JOIN comms ON comms.id = r.comm_id
                LEFT JOIN selected_events events ON events.id = r.evsel_id
                LEFT JOIN symbols ON symbols.id = r.symbol_id
                LEFT JOIN dsos ON dsos.id = r.dso_id
                LEFT JOIN symbols target ON target.id = r.to_symbol_id
                LEFT JOIN dsos target_dso ON target_dso.id = r.to_dso_id
                LEFT JOIN branch_types ON branch_types.id = r.branch_type"
            ),
        ),
        (
            SWITCHES,
            format!(
                "SELECT r.id, r.machine_id, r.time, r.cpu,
                    leaving.pid AS pid_out, leaving.tid AS tid_out, leaving_comm.comm AS comm_out,
                    entering.pid AS pid_in, entering.tid AS tid_in, entering_comm.comm AS comm_in,
                    CASE r.flags WHEN 0 THEN 'in' WHEN 1 THEN 'out' WHEN 3 THEN 'out preempt'
                        ELSE {flags} END AS flags
                FROM context_switches r LEFT JOIN threads leaving ON leaving.id = r.thread_out_id
                LEFT JOIN comms leaving_comm ON leaving_comm.id = r.comm_out_id
                LEFT JOIN threads entering ON entering.id = r.thread_in_id
                LEFT JOIN comms entering_comm ON entering_comm.id = r.comm_in_id"
            ),
        ),
        (
            "sample_stacks_view",
            format!(
                "SELECT r.id, r.time, r.cpu, threads.pid, threads.tid, comms.comm AS command,
                    events.name AS event, r.period, r.call_path_id, {} AS stack
                FROM samples r LEFT JOIN threads ON threads.id = r.thread_id
                LEFT JOIN comms ON comms.id = r.comm_id
                LEFT JOIN selected_events events ON events.id = r.evsel_id WHERE r.id <> 0",
                stack("r.call_path_id")
            ),
        ),
        (
            "stacks_view",
            format!(
                "SELECT events.name AS event, r.call_path_id, r.samples, r.period, {} AS stack
                FROM call_path_costs r LEFT JOIN selected_events events ON events.id = r.evsel_id",
                stack("r.call_path_id")
            ),
        ),
        (
            "memory_view",
            "SELECT r.id, r.time, r.cpu, threads.pid, threads.tid, events.name AS event, r.ip,
                symbols.name AS symbol, r.to_ip AS addr, access.phys_addr, r.weight AS latency, source.operation,
                source.level, source.result, source.snoop, source.tlb, source.is_remote, source.is_locked
            FROM memory_accesses access JOIN samples r ON r.id = access.id
            JOIN data_sources source ON source.id = r.data_src LEFT JOIN threads ON threads.id = r.thread_id
            LEFT JOIN symbols ON symbols.id = r.symbol_id
            LEFT JOIN selected_events events ON events.id = r.evsel_id"
                .into(),
        ),
        (
            "function_costs_view",
            "SELECT events.name AS event, r.symbol_id, symbol.name AS symbol, symbol.dso,
                r.self_samples, r.self_period, r.total_samples, r.total_period
            FROM function_costs r LEFT JOIN selected_events events ON events.id = r.evsel_id
            LEFT JOIN symbols_view symbol ON symbol.id = r.symbol_id"
                .into(),
        ),
        (
            "function_calls_view",
            "SELECT events.name AS event, r.caller_id, caller.name AS caller, caller.dso AS caller_dso,
                r.callee_id, callee.name AS callee, callee.dso AS callee_dso, r.samples, r.period
            FROM function_calls r LEFT JOIN selected_events events ON events.id = r.evsel_id
            LEFT JOIN symbols_view caller ON caller.id = r.caller_id
            LEFT JOIN symbols_view callee ON callee.id = r.callee_id"
                .into(),
        ),
    ]
}

/// The names on a call path. It goes from the leaf upwards, so that asking for one stack costs only its own depth.
fn stack(path: &str) -> String {
    format!(
        "(WITH RECURSIVE climb (next_id, stack) AS (
                SELECT {path}, CAST(NULL AS text)
                UNION ALL
                SELECT path.parent_id, symbols.name || coalesce(';' || climb.stack, '')
                FROM climb JOIN call_paths path ON path.id = climb.next_id
                JOIN symbols ON symbols.id = path.symbol_id WHERE climb.next_id > 1
            ) SELECT stack FROM climb WHERE next_id = 1)"
    )
}

/// The table and the view that only an export of elapsed time has.
pub const WAITS: [&str; 2] = ["waits", "waits_view"];

/// Makes those. A wait's sample and its waker's have the same `to_ip`.
pub fn waits() -> String {
    let samples_of = |event: &str| {
        format!(
            "(SELECT * FROM samples WHERE to_ip <> 0 AND evsel_id IN (SELECT id FROM selected_events WHERE name = '{event}'))"
        )
    };
    let (waits, wakers) = (samples_of(ferf_waits::WALL_TIME), samples_of(crate::model::WAKER_EVENT));
    let (own_stack, waker_stack) = (stack("r.call_path_id"), stack("r.waker_call_path_id"));
    format!(
        "CREATE TABLE waits AS SELECT r.id AS sample_id, r.thread_id, r.comm_id, r.time, r.period AS duration,
            symbols.name AS state, r.call_path_id, CASE WHEN threads.tid > 0 THEN waker.thread_id END AS waker_thread_id,
            waker.call_path_id AS waker_call_path_id
        FROM {waits} r JOIN symbols ON symbols.id = r.symbol_id LEFT JOIN {wakers} waker ON waker.to_ip = r.to_ip
        LEFT JOIN threads ON threads.id = waker.thread_id;
        CREATE VIEW waits_view AS SELECT r.sample_id, threads.pid, threads.tid, comms.comm AS command, r.time, r.duration,
            r.state, {own_stack} AS stack, waker.pid AS waker_pid, waker.tid AS waker_tid, {waker_stack} AS waker_stack
        FROM waits r JOIN threads ON threads.id = r.thread_id JOIN comms ON comms.id = r.comm_id
        LEFT JOIN threads waker ON waker.id = r.waker_thread_id;"
    )
}
