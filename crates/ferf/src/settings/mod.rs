//! perf's settings, from `/etc/perfconfig` and `~/.perfconfig`. The command line overrides them.

mod file;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ferf_record::CallGraph;

use crate::args::Applied;
use crate::{Failure, output};

/// Far more than anyone writes.
const LARGEST: u64 = 1 << 20;

#[derive(Default)]
pub struct Settings {
    pub build_id_cache: Option<PathBuf>,
    /// Options that `record` is given before the user's.
    pub record_options: Vec<String>,
    call_graph: Option<CallGraph>,
    stack_size: Option<CallGraph>,
    /// The same for `report`.
    pub report_options: Vec<String>,
    /// In the words of `report -g`.
    pub tree_style: Vec<String>,
    pub tree_branches: Option<usize>,
    pub sort_order: Option<String>,
    pub hides_headers: bool,
}

impl Settings {
    /// What a bare `record -g` stands for.
    pub fn call_graph(&self) -> CallGraph {
        match (self.call_graph, self.stack_size) {
            (Some(CallGraph::Dwarf { .. }), Some(sized)) => sized,
            (chosen, _) => chosen.unwrap_or(CallGraph::DEFAULT),
        }
    }

    fn set_call_graph(&mut self, value: &str) -> Applied {
        value.parse().map(|mode| self.call_graph = Some(mode))
    }

    fn set_tree_style(&mut self, value: &str) -> Applied {
        ferf_table::TreeStyle::default().parse(value).map(|()| self.tree_style.push(value.to_owned()))
    }

    fn set_report_flag(&mut self, name: &str, value: &str) -> Applied {
        truth(value)
            .map(|is_on| self.report_options.push(format!("--{}{name}", if is_on { "" } else { "no-" })))
    }
}

fn truth(value: &str) -> Result<bool, String> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" | "" => Ok(false),
        other => other.parse().map(|number: i64| number != 0).map_err(|_| "expects true or false".to_owned()),
    }
}

fn number<N: std::str::FromStr>(value: &str) -> Result<N, String> {
    value.parse().map_err(|_| format!("expects a number, not `{value}`"))
}

pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    apply: fn(&mut Settings, &str) -> Applied,
}

const fn setting(
    name: &'static str,
    help: &'static str,
    apply: fn(&mut Settings, &str) -> Applied,
) -> Setting {
    Setting { name, help, apply }
}

pub const KNOWN: &[Setting] = &[
    setting("buildid.dir", "the build-id cache, in place of ~/.debug; /dev/null for none", |s, v| {
        s.build_id_cache = Some(v.into());
        Ok(())
    }),
    setting("record.build-id", "cache, no-cache, skip, mmap or no-mmap", |s, v| {
        let options: &[&str] = match v {
            "cache" => &["--buildid-cache"],
            "no-cache" => &["--no-buildid-cache"],
            "skip" => &["--no-buildid", "--no-buildid-cache"],
            "mmap" => &["--buildid-mmap"],
            "no-mmap" => &["--no-buildid-mmap"],
            _ => return Err("expects cache, no-cache, skip, mmap or no-mmap".to_owned()),
        };
        s.record_options.extend(options.iter().map(|&option| option.to_owned()));
        Ok(())
    }),
    setting("record.aio", "as record --aio", |s, v| {
        number::<u32>(v).map(|n| s.record_options.push(format!("--aio={n}")))
    }),
    setting("record.call-graph", "what record -g stands for: fp, dwarf or lbr", Settings::set_call_graph),
    setting("call-graph.record-mode", "the same", Settings::set_call_graph),
    setting("call-graph.dump-size", "the size of the stack copy when that is dwarf", |s, v| {
        format!("dwarf,{v}").parse().map(|mode| s.stack_size = Some(mode))
    }),
    setting("call-graph.print-type", "the shape of report's trees", Settings::set_tree_style),
    setting("call-graph.order", "caller or callee, for report's trees", Settings::set_tree_style),
    setting("call-graph.sort-key", "function, address or srcline", Settings::set_tree_style),
    setting("call-graph.threshold", "the least share of a branch, in percent", Settings::set_tree_style),
    setting("call-graph.print-limit", "the most branches of a node", |s, v| {
        number(v).map(|n| s.tree_branches = Some(n))
    }),
    setting("report.children", "as report --children", |s, v| s.set_report_flag("children", v)),
    setting("report.skip-empty", "as report --skip-empty", |s, v| s.set_report_flag("skip-empty", v)),
    setting("report.group", "false shows each event of a group alone", |s, v| {
        if truth(v)? {
            s.report_options.retain(|option| option != "--no-group")
        } else {
            s.set_report_flag("group", v)?
        }
        Ok(())
    }),
    setting("report.percent-limit", "as report --percent-limit", |s, v| {
        number::<f32>(v).map(|percent| s.report_options.push(format!("--percent-limit={percent}")))
    }),
    setting("report.sort_order", "report's keys, in place of comm,dso,symbol", |s, v| {
        s.sort_order = Some(v.to_owned());
        Ok(())
    }),
    setting("hist.percentage", "as report --percentage", |s, v| {
        let is_known = ["relative", "absolute"].contains(&v);
        is_known
            .then(|| s.report_options.push(format!("--percentage={v}")))
            .ok_or("expects relative or absolute".into())
    }),
    setting("tui.report", "false prints the report, even on a terminal", |s, v| s.set_report_flag("tui", v)),
    setting("ui.show-headers", "false hides the browser's column headers", |s, v| {
        truth(v).map(|on| s.hides_headers = !on)
    }),
];

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// The defaults, unless [`load`] has run.
pub fn get() -> &'static Settings {
    SETTINGS.get_or_init(Settings::default)
}

pub fn load() -> Result<(), Failure> {
    let mut settings = Settings::default();
    for path in files() {
        read(&path, &mut settings).map_err(|why| {
            let way_out = "mend it, or set PERF_CONFIG=/dev/null to do without settings";
            Failure::new(format_args!("{}: {why}; {way_out}", path.display()))
        })?;
    }
    let _ = SETTINGS.set(settings);
    Ok(())
}

/// The later overrides the earlier.
fn files() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(only) = variable("PERF_CONFIG") {
        return vec![only.into()];
    }
    let is_wanted = |name| variable(name).is_none_or(|value| truth(&value.to_string_lossy()) != Ok(true));
    let system = is_wanted("PERF_CONFIG_NOSYSTEM").then(|| PathBuf::from("/etc/perfconfig"));
    let own = variable("HOME")
        .filter(|_| is_wanted("PERF_CONFIG_NOGLOBAL"))
        .map(|home| Path::new(&home).join(".perfconfig"));
    system.into_iter().chain(own.filter(|path| is_trusted(path))).collect()
}

/// Under sudo, `HOME` may be another user's.
fn is_trusted(path: &Path) -> bool {
    let is_foreign = path.metadata().is_ok_and(|file| !ferf_data::host::is_trusted(&file));
    if is_foreign {
        output::warn(format_args!("{} is owned by neither you nor root, so it is not read", path.display()));
    }
    !is_foreign
}

fn read(path: &Path, settings: &mut Settings) -> Result<(), String> {
    let mut bytes = Vec::new();
    if path.is_file() {
        let file = std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
        if file.map_err(|error| error.to_string())? as u64 > LARGEST {
            return Err("it is larger than 1 MiB".to_owned());
        }
    }
    for file::Assignment { line, name, value } in
        file::parse(&bytes).map_err(|(line, why)| format!("line {line}: {why}"))?
    {
        if let Some(setting) = KNOWN.iter().find(|setting| setting.name == name) {
            // A path and a tracepoint's field have their case; all else is a keyword or a number.
            let keeps_case = ["buildid.dir", "report.sort_order"].contains(&setting.name);
            let value = if keeps_case { value } else { value.to_ascii_lowercase() };
            (setting.apply)(settings, &value).map_err(|why| format!("line {line}: {name}: {why}"))?;
        }
    }
    Ok(())
}

/// Options from the settings, as arguments.
pub fn arguments(options: &[String]) -> Vec<std::ffi::OsString> {
    options.iter().map(Into::into).collect()
}
