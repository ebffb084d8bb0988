//! Which language a frame is of: as the recorder says, or by the names that runtimes give to the code that they generate.

use ferf_data::hosted::Tag;

/// What a function was written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// A program or library that runs another language.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interpreter {
    Python,
    Node,
    Jvm,
    DotNet,
    Ruby,
    Perl,
    Php,
    Lua,
}

impl Interpreter {
    /// By the name of the file at `path`: one word, after any `lib` and before any version.
    pub fn in_file(path: &[u8]) -> Option<Interpreter> {
        let file = ferf_symbols::base_name(path);
        let file = file.strip_prefix(b"lib").unwrap_or(file);
        let (word, rest) = file.split_at(file.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_whole = matches!(rest, [] | [b'.' | b' ' | b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
        Some(match word {
            b"php" => Interpreter::Php,
            _ if !is_whole => return None,
            b"python" => Interpreter::Python,
            b"node" | b"nodejs" => Interpreter::Node,
            b"jvm" | b"jli" => Interpreter::Jvm,
            b"coreclr" => Interpreter::DotNet,
            b"ruby" => Interpreter::Ruby,
            b"perl" => Interpreter::Perl,
            b"lua" | b"luajit" => Interpreter::Lua,
            _ => return None,
        })
    }

    /// What it runs, if frames of that can be told.
    pub fn language(self) -> Option<Language> {
        match self {
            Interpreter::Python => Some(Language::Python),
            Interpreter::Node => Some(Language::JavaScript),
            Interpreter::Jvm => Some(Language::Java),
            Interpreter::DotNet => Some(Language::DotNet),
            Interpreter::Ruby | Interpreter::Perl | Interpreter::Php | Interpreter::Lua => None,
        }
    }
}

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

/// Whether `path` is that of a JIT map, of a function from a jitdump, or of functions that the recorder read.
pub fn is_generated(path: &[u8]) -> bool {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.starts_with(b"jitted-")
        || file.starts_with(b"perf-") && file.ends_with(b".map")
        || Tag::from_name(path).is_some()
}

impl Language {
    /// Of the function with this name, in the binary at `path`.
    pub fn of(name: Option<&[u8]>, path: &[u8]) -> Language {
        match Tag::from_name(path) {
            Some(Tag::Python) => return Language::Python,
            Some(Tag::Java) => return Language::Java,
            Some(Tag::JavaScript) => return Language::JavaScript,
            Some(Tag::DotNet) => return Language::DotNet,
            Some(Tag::Runtime | Tag::Note) => return Language::Interpreter,
            None if is_generated(path) => {}
            None if Interpreter::in_file(path).is_some() => return Language::Interpreter,
            None => return Language::Native,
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
            ("[frames not read]", "[python]", Python),
            ("call_stub", "[runtime]", Interpreter),
            ("main.main", "/usr/bin/node_exporter", Native),
            ("execute_ex", "/usr/sbin/php-fpm8.2", Interpreter),
            ("generated", "/tmp/perf-7.map", Native),
            ("_PyEval_EvalFrameDefault", "/usr/lib/libpython3.13.so.1.0", Interpreter),
            ("py::not_python()", "/usr/lib/python3/libnodes.so", Native),
        ] {
            assert_eq!(Language::of(Some(name.as_bytes()), path.as_bytes()), language, "{name}");
        }
    }
}
