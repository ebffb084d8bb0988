//! The one name that every profile gives a function, however it was compiled or stripped.

use std::borrow::Cow;

use crate::language::is_generated;
use crate::{Code, FileOffset, FunctionId, FunctionKind, Language, Site, Tables, TextId};

/// What V8 puts before a function's name for each of its compilers.
const V8_TIERS: &[u8] = b"~^+*";

impl Tables {
    /// Whether a JIT compiler made the function. It may have done so several times, at different addresses.
    pub fn is_generated(&self, id: FunctionId) -> bool {
        self.function(id).binary.is_some_and(|binary| is_generated(&self.binary(binary).name))
    }

    /// Whether the recorder read the function from its runtime. It then has lines, and no machine code.
    pub fn is_hosted(&self, id: FunctionId) -> bool {
        let binary = self.function(id).binary.map(|binary| &self.binary(binary).code);
        matches!(binary, Some(Code::Mapped(dso)) if dso.hosted().is_some())
    }

    /// Whether a hosted function has this name in its source, with or without its class.
    pub fn is_called(&self, id: FunctionId, wanted: &[u8]) -> bool {
        let Some(name) = self.shown_name(id).filter(|_| self.is_hosted(id)) else { return false };
        let own = name_in_source(self.text(name)).strip_suffix(wanted);
        !wanted.is_empty() && own.is_some_and(|outer| matches!(outer, [] | [.., b'.' | b'$' | b':']))
    }

    /// The name by which the costs of a site's binary are added up. A label such as `[waiting]` stands for its own, so
    /// that a view by binary tells waiting from running.
    pub fn shown_binary(&self, site: &Site) -> Option<TextId> {
        let function = self.function(site.outermost().function);
        match site.binary {
            Some(binary) => Some(self.binary(binary).shown_name),
            None if matches!(function.kind, FunctionKind::Label | FunctionKind::Wait) => function.name,
            None => None,
        }
    }

    /// The name by which a function's costs are added up. `None` for code with neither a symbol nor known bounds.
    pub fn shown_name(&self, id: FunctionId) -> Option<TextId> {
        let function = self.function(id);
        let Some(binary) = function.binary.map(|binary| self.binary(binary)) else { return function.name };
        match function.name {
            Some(name) if is_generated(&binary.name) => {
                Some(self.intern_text(&without_tier(self.text(name), &binary.name)))
            }
            None if function.end > function.start => {
                Some(self.intern_text(&name_by_offset(self.text(binary.short_name), function.start)))
            }
            name => name,
        }
    }

    /// As [`Tables::shown_name`]. Code without one goes by its binary, in brackets.
    pub fn label(&self, id: FunctionId) -> Cow<'_, [u8]> {
        if let Some(name) = self.shown_name(id) {
            return self.text(name).into();
        }
        let path = self.function(id).binary.map_or(&b"[unknown]"[..], |binary| &self.binary(binary).name);
        match path.rsplit(|&byte| byte == b'/').next().unwrap_or_default() {
            bracketed @ [b'[', ..] => bracketed.into(),
            file => [b"[", file, b"]"].concat().into(),
        }
    }
}

/// A hosted function's name without its file, its types or the mark of its language.
fn name_in_source(name: &[u8]) -> &[u8] {
    let before = |name, end: u8| <[u8]>::split(name, |&byte| byte == end).next().unwrap_or_default();
    match name {
        [b'p', b'y', b':', b':', rest @ ..] => before(rest, b':'),
        [b'J', b'S', b':', rest @ ..] => before(rest, b' '),
        _ => before(name, b'(').rsplit(|&byte| byte == b' ').next().unwrap_or_default(),
    }
}

/// The name of a function without a symbol, such as `[libfoo.so+0x1a40]`. `file` is its binary's short name.
pub fn name_by_offset(file: &[u8], start: FileOffset) -> Vec<u8> {
    let file = file.strip_prefix(b"[").and_then(|file| file.strip_suffix(b"]")).unwrap_or(file);
    [b"[", file, format!("+{:#x}]", start.0).as_bytes()].concat()
}

/// `jitted-PID.so` for `jitted-PID-INDEX.so`, with or without a folder. Any other name stays.
pub fn without_jitdump_index(path: &[u8]) -> Cow<'_, [u8]> {
    let numbered = path.strip_suffix(b".so").filter(|_| is_generated(path));
    match numbered.and_then(|stem| stem.iter().rposition(|&byte| byte == b'-')) {
        Some(dash) if path[..dash].last().is_some_and(u8::is_ascii_digit) => {
            [&path[..dash], b".so"].concat().into()
        }
        _ => path.into(),
    }
}

/// V8 and .NET write into a name which of their compilers made the code.
pub fn without_tier<'a>(name: &'a [u8], path: &[u8]) -> Cow<'a, [u8]> {
    match Language::of(Some(name), path) {
        Language::JavaScript => {
            let mark = name.iter().position(|&byte| byte == b':').map_or(0, |colon| colon + 1);
            match name.get(mark) {
                Some(tier) if V8_TIERS.contains(tier) => [&name[..mark], &name[mark + 1..]].concat().into(),
                _ => name.into(),
            }
        }
        Language::DotNet if name.ends_with(b"]") => {
            let parameters_end = name.windows(2).rposition(|pair| pair == b")[");
            parameters_end.map_or(name, |end| &name[..=end]).into()
        }
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilation_of_a_method_has_one_name() {
        for (recorded, shown) in [
            ("JS:*hot /app/hot.js:1:13", "JS:hot /app/hot.js:1:13"),
            ("JS:~hot /app/hot.js:1:13", "JS:hot /app/hot.js:1:13"),
            ("JS: /app/hot.js:1:1", "JS: /app/hot.js:1:1"),
            ("int32 [Hot] Hot::Spin(int32[])[OptimizedTier1]", "int32 [Hot] Hot::Spin(int32[])"),
            ("int[] Hot.spin(int[])", "int[] Hot.spin(int[])"),
        ] {
            assert_eq!(without_tier(recorded.as_bytes(), b"/tmp/perf-7.map"), shown.as_bytes());
        }
    }

    #[test]
    fn the_functions_of_a_jitdump_share_a_binary() {
        for (recorded, shown) in [
            ("/tmp/a-1/jitted-7-12.so", "/tmp/a-1/jitted-7.so"),
            ("jitted-7.so", "jitted-7.so"),
            ("libfoo-1-2.so", "libfoo-1-2.so"),
        ] {
            assert_eq!(without_jitdump_index(recorded.as_bytes()), shown.as_bytes());
        }
    }
}
