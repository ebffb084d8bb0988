//! Programs from outside the checkout.
//!
//! A file on `PATH` may be a version manager's shim with nothing behind it, or one that finds its program through
//! `HOME`, which tests replace. So a tool counts as present only if it runs in a home such as a test gives it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// The variable that says where each version manager keeps its programs, and its default under `HOME`.
const MANAGERS: [(&str, &str); 3] =
    [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")];

/// A command that works in `home` and has it for `HOME`. Version managers still find their programs.
pub fn command_at_home(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(home).env("HOME", home);
    if let Some(real_home) = std::env::var_os("HOME") {
        for (variable, folder) in MANAGERS {
            if std::env::var_os(variable).is_none() {
                command.env(variable, Path::new(&real_home).join(folder));
            }
        }
    }
    command
}

/// The program that a shell would start for `name`, if it runs.
pub fn tool(name: &str) -> Option<PathBuf> {
    static FOUND: Mutex<BTreeMap<String, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());

    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = FOUND.lock().unwrap().entry(name.to_owned()).or_insert_with(|| find(name, &path)).clone();
    match found {
        Ok(program) => Some(program),
        Err(lack) => crate::skip(&lack),
    }
}

/// Only the first program of that name is tried, since tests also start tools by name. The error says what is lacking.
fn find(name: &str, path: &OsStr) -> Result<PathBuf, String> {
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let Some(program) = std::env::split_paths(path).map(|folder| folder.join(name)).find(is_program) else {
        return Err(format!("`{name}` on PATH"));
    };
    let harmless = harmless_argument(name);
    let home = tempfile::tempdir().unwrap();
    let mut probe = command_at_home(&program, home.path());
    probe.arg(harmless).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if probe.status().is_ok_and(|status| status.success()) {
        Ok(program)
    } else {
        Err(format!("a `{name}` that runs (`{} {harmless}` fails)", program.display()))
    }
}

/// An argument with which a sound tool succeeds at once.
fn harmless_argument(name: &str) -> &'static str {
    match name {
        "go" | "go1.26" | "openssl" => "version",
        "tmux" => "-V",
        "busybox" => "true",
        "dotnet" => "--list-sdks",
        "inferno-collapse-perf" => "--help",
        "sleep" => "0",
        _ => "--version",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder with the program `app`. A shell writes it: a file that this process has open cannot be run.
    fn folder_with(script: &str) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let install = r#"printf '%s\n' "$0" >app; chmod +x app"#;
        crate::stdout_of(Command::new("sh").args(["-ec", install, script]).current_dir(&folder));
        folder
    }

    #[test]
    fn a_tool_is_present_only_if_it_runs() {
        let sound = folder_with("#!/bin/sh\nexit 0");
        assert_eq!(find("app", sound.path().as_os_str()), Ok(sound.path().join("app")));
        assert_eq!(find("other", sound.path().as_os_str()), Err("`other` on PATH".into()));

        let needs_the_real_home = format!("#!/bin/sh\ntest \"$HOME\" = '{}'", std::env::var("HOME").unwrap());
        for script in ["#!/bin/sh\nexit 127", "#!/no/such/interpreter", &needs_the_real_home] {
            let shims = folder_with(script);
            let path = std::env::join_paths([shims.path(), sound.path()]).unwrap();
            assert!(find("app", &path).unwrap_err().starts_with("a `app` that runs"), "{script}");
        }
    }

    #[test]
    fn version_managers_keep_their_folders_in_another_home() {
        let home = tempfile::tempdir().unwrap();
        let ask = |mut shell: Command| {
            let folders =
                "echo ${RUSTUP_HOME-$HOME/.rustup} ${CARGO_HOME-$HOME/.cargo} ${PYENV_ROOT-$HOME/.pyenv}";
            crate::stdout_of(shell.args(["-c", folders]))
        };
        assert_eq!(ask(command_at_home("sh", home.path())), ask(Command::new("sh")));
    }
}
