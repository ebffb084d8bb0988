//! Which language a frame is of, by the names that runtimes give to the code that they generate.

/// What a function was written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// Code that was compiled ahead of time, or by a runtime that is not known.
    Native,
    /// A runtime's own code, which is there to run the frames of another language.
    Interpreter,
    Python,
    JavaScript,
    Java,
    DotNet,
}

/// The words with which the file names of runtimes start, after any `lib`.
const RUNTIMES: [&str; 9] = ["python", "node", "jvm", "coreclr", "ruby", "perl", "php", "lua", "luajit"];
/// How V8 starts the names of JavaScript, and those of its own generated code.
const V8_SCRIPTS: [&str; 6] =
    ["JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"];
const OWN_CODE: [&str; 8] = [
    "Builtin:",
    "BytecodeHandler:",
    "Stub:",
    "Interpreter",
    "StubRoutines",
    "I2C/C2I",
    "vtable chunks",
    "stub<",
];

/// Whether `path` is that of a JIT map or of a function from a jitdump.
pub(crate) fn is_generated(path: &[u8]) -> bool {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.starts_with(b"jitted-") || file.starts_with(b"perf-") && file.ends_with(b".map")
}

impl Language {
    /// Of the function with this name, in the binary at `path`.
    pub fn of(name: Option<&[u8]>, path: &[u8]) -> Language {
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if !is_generated(path) {
            let file = file.strip_prefix(b"lib").unwrap_or(file);
            let word = file.split(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default();
            let is_runtime = RUNTIMES.iter().any(|runtime| runtime.as_bytes() == word);
            return if is_runtime { Language::Interpreter } else { Language::Native };
        }
        let name = String::from_utf8_lossy(name.unwrap_or_default());
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        // The JVM and .NET write a signature, which starts with the type of the result.
        let head = name.split_once('(').map_or("", |(head, _)| head);
        if name.starts_with("py::") {
            Language::Python
        } else if starts_with_any(&V8_SCRIPTS) {
            Language::JavaScript
        } else if starts_with_any(&OWN_CODE) {
            Language::Interpreter
        } else if head.contains(" [") && head.contains("::") {
            Language::DotNet
        } else if head.contains(' ') && head.contains('.') {
            Language::Java
        } else {
            Language::Native
        }
    }

    /// Whether an interpreter or a virtual machine runs it.
    pub fn is_hosted(self) -> bool {
        !matches!(self, Language::Native | Language::Interpreter)
    }
}

#[cfg(test)]
mod tests {
    use super::Language::{self, *};

    #[test]
    fn generated_code_goes_by_its_name_and_other_code_by_its_file() {
        for (name, path, language) in [
            ("py::leaf:/app/hot.py", "/tmp/perf-7.map", Python),
            ("JS:*hot /app/hot.js:1:13", "/tmp/jitted-7-12.so", JavaScript),
            ("int Hot.spin()", "/tmp/perf-7.map", Java),
            ("int32 [Hot] Hot::Spin()[OptimizedTier1]", "/tmp/perf-7.map", DotNet),
            ("Builtin:ArrayMap", "/tmp/perf-7.map", Interpreter),
            ("StubRoutines (1)", "/tmp/perf-7.map", Interpreter),
            ("generated", "/tmp/perf-7.map", Native),
            ("_PyEval_EvalFrameDefault", "/usr/lib/libpython3.13.so.1.0", Interpreter),
            ("py::not_python()", "/usr/lib/python3/libnodes.so", Native),
        ] {
            assert_eq!(Language::of(Some(name.as_bytes()), path.as_bytes()), language, "{name}");
        }
    }
}
