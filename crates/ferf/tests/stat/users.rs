//! Runs ferf as root and as an ordinary user.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::run::{FERF, Ran, Scratch};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root = 0,
    Ordinary = 65534,
}

pub const BOTH: [User; 2] = [User::Root, User::Ordinary];

/// A folder that any user may work in. It has a copy of ferf and the program `scheduled`: see `scheduled.c`.
pub struct Shared(pub Scratch);

impl Shared {
    /// It needs root, and the kernel's default setting.
    pub fn new() -> Option<Shared> {
        ferf_testkit::root()?;
        if ferf_events::sys::setting("perf_event_paranoid") != Some(2) {
            return ferf_testkit::skip("kernel.perf_event_paranoid=2");
        }
        let shared = Shared(Scratch::new());
        std::fs::set_permissions(shared.0.path(""), PermissionsExt::from_mode(0o777)).unwrap();
        // A file that this process wrote could still be open in another test's child, and so not be runnable.
        ferf_testkit::stdout_of(shared.0.command("cp", "").args([FERF, "ferf"]));
        shared.compile(include_str!("scheduled.c"), "-pthread -o scheduled")?;
        Some(shared)
    }

    pub fn compile(&self, source: &str, flags: &str) -> Option<()> {
        self.0.write("source.c", source);
        self.0.run(ferf_testkit::tool("cc")?, &format!("-O1 source.c {flags}")).ok();
        Some(())
    }

    /// Runs one of the folder's programs.
    pub fn command(&self, user: User, program: &str, line: &str) -> Command {
        let mut command = self.0.command(self.0.path(program), line);
        command.uid(user as u32).gid(user as u32).env("LC_ALL", "C");
        command
    }

    pub fn ferf(&self, user: User, line: &str) -> Ran {
        self.command(user, "ferf", line).output().unwrap().into()
    }
}

/// `Some` if programs can run on CPUs 0 and 1.
pub fn two_cpus() -> Option<()> {
    let may_run_on =
        |cpu| std::thread::spawn(move || ferf_events::sys::run_on(&[cpu]).is_ok()).join().unwrap();
    if may_run_on(0) && may_run_on(1) { Some(()) } else { ferf_testkit::skip("CPUs 0 and 1") }
}
