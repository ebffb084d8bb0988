//! Runs ferf as root and as an ordinary user.

use std::process::Command;

use ferf_testkit::scratch::{Ran, Scratch};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

/// Those that the test can act as.
pub fn users() -> Vec<User> {
    if ferf_testkit::is_root() { vec![User::Root, User::Ordinary] } else { vec![User::Ordinary] }
}

/// A folder that any user may work in. It has a copy of ferf and the program `scheduled`: see `scheduled.c`.
pub struct Shared(pub Scratch);

impl Shared {
    /// It needs the kernel's default setting.
    pub fn new() -> Option<Shared> {
        ferf_testkit::may_record()?;
        if ferf_events::sys::setting("perf_event_paranoid") != Some(2) {
            return ferf_testkit::skip("kernel.perf_event_paranoid=2");
        }
        let shared = Shared(Scratch::new());
        shared.0.open_to_all();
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
        command.env("LC_ALL", "C");
        match user {
            User::Root => assert!(ferf_testkit::is_root(), "the test must ask for root"),
            User::Ordinary => _ = ferf_testkit::drop_root(&mut command),
        }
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
