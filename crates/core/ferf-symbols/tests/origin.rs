//! Without a build id, a file gives names only if it fits what the recording says.

mod common;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use common::{Folder, name_at, search};
use ferf_symbols::{Binary, FirstMapping, Inode, Origin, Search, Wanted};

const HOUR: Duration = Duration::from_secs(3600);

fn from(origin: Origin) -> Search {
    Search { origin, ..search() }
}

#[test]
fn a_binary_without_a_build_id_must_be_the_mapped_one() {
    let folder = Folder::new();
    folder.write("a.c", "int main() {}");
    let Some(_) = folder.run("gcc -Wl,--build-id=none a.c -o app") else { return };
    let (path, offset) = (folder.path("app"), folder.offset_of("app", "main"));
    let is_named = |search: &Search, path: &[u8], number: Option<u64>| {
        let inode = number.map(|number| Inode { number, generation: 0 });
        let mapping = Some(FirstMapping { inode, ..FirstMapping::default() });
        name_at(&Binary::load(search, &Wanted { path, mapping, ..Wanted::default() }), offset).is_some()
    };
    let (number, path) = (path.metadata().unwrap().ino(), path.as_os_str().as_bytes());
    assert!(is_named(&search(), path, Some(number)) && is_named(&search(), path, None));
    assert!(!is_named(&search(), path, Some(number + 1)));

    let before_it_was_written = Origin { modified: Some(SystemTime::now() - HOUR), ..Origin::default() };
    assert!(!is_named(&from(before_it_was_written), path, Some(number)));
    let unknown_machine = from(Origin { lacks_release: true, ..Origin::default() });
    assert!(!is_named(&unknown_machine, path, None));
    let vdso = Binary::load(&unknown_machine, &Wanted { path: b"[vdso]", ..Wanted::default() });
    assert_eq!(vdso.symbol_count(), 0);
    assert!(is_named(&Search { symfs: Some(folder.path("")), ..unknown_machine }, b"/app", Some(number + 1)));
}

#[test]
fn a_jit_map_must_be_of_the_process_and_its_user() {
    let folder = Folder::new();
    let path = folder.write("perf-1.map", "10 8 f\n");
    let running = FirstMapping { pid: std::process::id() as i32, ..FirstMapping::default() };
    let ended = FirstMapping { pid: i32::MAX, process_start: Some(1), ..FirstMapping::default() };
    let verdicts = |search: &Search| [running, ended].map(|mapping| search.check_jit_map(&path, &mapping));
    assert_eq!(verdicts(&search()), [Ok(()); 2]);
    assert!(verdicts(&Search { foreign: true, ..search() }).iter().all(Result::is_err));

    File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH + HOUR).unwrap();
    assert_eq!(verdicts(&search()), [Err("it is older than the process"); 2]);

    let Some(_) = ferf_testkit::root() else { return };
    folder.write("perf-1.map", "10 8 f\n");
    std::os::unix::fs::chown(&path, Some(65534), None).unwrap();
    let by_a_third_user = from(Origin { owner: Some(1000), ..Origin::default() });
    assert_eq!(verdicts(&by_a_third_user), [Err("it belongs to another user than the process"); 2]);
}
