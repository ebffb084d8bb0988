//! `-g python`: a script with a handler for each tracepoint of a recording.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use ferf_session::Session;
use ferf_tracepoint::Tracepoint;

use super::tracepoint::handler_name;
use crate::Error;

/// Names that a parameter cannot have: Python's keywords, and what the handler's body needs.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif else except finally for \
                     from global if import in is lambda nonlocal not or pass raise return try while with yield \
                     event_name context perf_sample_dict show flag_str symbol_str";

/// The file that `-g LANGUAGE` asks for.
pub fn file_for(language: &str) -> Result<PathBuf, String> {
    match language.to_ascii_lowercase().as_str() {
        "python" | "py" => Ok("perf-script.py".into()),
        name if name.ends_with(".py") => Ok(language.into()),
        _ => Err(format!("`{language}` is not supported; give `python`, or a file name that ends in .py")),
    }
}

pub fn write(path: &Path, session: &Session) -> Result<(), Error> {
    let formats = (0..session.header().events.len()).filter_map(|index| session.tracepoint(index));
    let by_id: BTreeMap<u64, &Tracepoint> = formats.map(|format| (format.id(), format)).collect();
    let text = by_id
        .values()
        .fold(include_str!("py/skeleton.txt").to_owned(), |text, format| text + &handler(format));

    let fail = |error| Error::new(format_args!("cannot write {}: {error}", path.display()));
    let path = ferf_data::target::resolved(path).map_err(fail)?;
    // The earlier one has probably been edited.
    if path.is_file() {
        let earlier = ferf_data::target::resolved(&path.with_extension("py.old")).map_err(fail)?;
        ferf_data::target::spare_recordings(&earlier).map_err(fail)?;
        std::fs::rename(&path, earlier).map_err(fail)?;
    }
    std::fs::write(path, text).map_err(fail)
}

/// Names come from the recording, so nothing but letters, digits and underscores may get into code.
fn identifier(name: &str) -> String {
    let safe: String =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    let is_usable = !safe.starts_with(|first: char| first.is_ascii_digit())
        && !TAKEN.split(' ').chain([""]).any(|taken| taken == safe);
    if is_usable { safe } else { format!("_{safe}") }
}

fn handler(format: &Tracepoint) -> String {
    const COMMON: &str = "common_cpu, common_secs, common_nsecs, common_pid, common_comm,";
    let (event, tables) = (identifier(&handler_name(format)), format.name_tables());
    let parameters: String = format.fields().iter().map(|field| identifier(field.name()) + ", ").collect();
    let mut text = format!(
        "\n\ndef {event}(\n    event_name, context, {COMMON}\n    common_callchain, {parameters}perf_sample_dict,\n):\n"
    );
    let _ = writeln!(text, "    show(event_name, {COMMON}\n         common_callchain, perf_sample_dict, {{");
    for field in format.fields() {
        let parameter = identifier(field.name());
        let key = parameter.strip_prefix('_').filter(|key| *key == field.name()).unwrap_or(&parameter);
        let value = match tables.iter().find(|table| table.field == field.name()).map(|table| table.delimiter)
        {
            Some(Some(_)) => format!("flag_str(event_name, \"{key}\", {parameter})"),
            Some(None) => format!("symbol_str(event_name, \"{key}\", {parameter})"),
            None => parameter.clone(),
        };
        let _ = writeln!(text, "        \"{key}\": {value},");
    }
    text + "    })\n"
}
