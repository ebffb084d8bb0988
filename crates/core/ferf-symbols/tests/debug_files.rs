//! Wherever a program's symbols and DWARF have been put, they say the same.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::{Folder, by_build_id, hex, load, name_at, search};
use ferf_symbols::{
    Binary, Debuginfod, DebuginfodSettings, FirstMapping, Notice, Search, SourceLine, Wanted, build_id_of,
};

const STACK: &str =
    "deep::leaf(int) inlines.cpp:5, deep::Box::middle(int) inlines.cpp:10, outer(int) inlines.cpp:16";

fn notices(binary: &Binary) -> Vec<Notice> {
    binary.notices().cloned().collect()
}

fn stack_at(binary: &Binary, offset: u64) -> String {
    let calls = binary.inlined_calls(offset);
    let names = calls
        .iter()
        .map(|call| String::from_utf8_lossy(call.name).into_owned())
        .chain(name_at(binary, offset));
    let lines = [binary.source_line(offset)].into_iter().chain(calls.iter().map(|call| call.call_site));
    let show = |(name, line): (String, Option<SourceLine>)| match line {
        Some(line) => {
            format!("{name} {}:{}", String::from_utf8_lossy(line.file).rsplit('/').next().unwrap(), line.line)
        }
        None => name,
    };
    names.zip(lines).map(show).collect::<Vec<_>>().join(", ")
}

/// Builds `app` and returns the offset of its marked instruction.
fn build(folder: &Folder, compiler: &str) -> Option<u64> {
    folder.run(&format!("{compiler} -O2 -g -c @inlines.cpp -o app.o"))?;
    let (driver, linker) =
        (compiler.split(' ').next().unwrap(), compiler.split(' ').filter(|flag| flag.starts_with("-Wl")));
    folder.run(&format!("{driver} app.o -o app -Wl,--build-id {}", linker.collect::<Vec<_>>().join(" ")))?;
    Some(folder.offset_of("app", "marker"))
}

/// The same, with everything but the code moved to `app.debug`.
fn build_stripped(folder: &Folder, compiler: &str) -> Option<u64> {
    let marker = build(folder, compiler)?;
    folder.run("objcopy --only-keep-debug app app.debug")?;
    folder.run("strip app").map(|_| marker)
}

#[test]
fn every_form_of_dwarf() {
    for compiler in [
        "g++ -gdwarf-4",
        "g++ -gdwarf-5",
        "g++ -gdwarf64",
        "g++ -flto",
        "g++ -Wl,--compress-debug-sections=zlib",
        "g++ -Wl,--compress-debug-sections=zlib-gnu",
        "g++ -Wl,--compress-debug-sections=zstd",
        "clang++ -gdwarf-4",
        "clang++ -gdwarf-5",
        "aarch64-linux-gnu-gcc",
    ] {
        let folder = Folder::new();
        let built = match compiler {
            // Debian has the C++ half of this compiler in another package.
            "aarch64-linux-gnu-gcc" => folder
                .run("clang++ --target=aarch64-linux-gnu -O2 -g -c @inlines.cpp -o app.o")
                .and_then(|_| folder.run("aarch64-linux-gnu-gcc app.o -o app"))
                .map(|_| folder.offset_of("app", "marker")),
            _ => build(&folder, compiler),
        };
        let Some(marker) = built else { continue };
        let stack = stack_at(&load(&search(), &folder.path("app"), None), marker);
        assert_eq!(stack, STACK, "{compiler}");
    }
}

/// perf shows no inlined frames for these.
#[test]
fn split_dwarf_has_inlined_calls() {
    for compiler in ["g++ -gdwarf-4", "g++ -gdwarf-5", "clang++ -gdwarf-4", "clang++ -gdwarf-5"] {
        let folder = Folder::new();
        let Some(marker) = build(&folder, &format!("{compiler} -gsplit-dwarf")) else { continue };
        let stack = || stack_at(&load(&search(), &folder.path("app"), None), marker);
        assert_eq!(stack(), STACK, "{compiler}");
        // Neither packager can read GCC's DWARF 5.
        if compiler != "g++ -gdwarf-5" && folder.run("llvm-dwp app.dwo -o app.dwp").is_some() {
            std::fs::remove_file(folder.path("app.dwo")).unwrap();
            assert_eq!(stack(), STACK, "{compiler}, packaged");
            std::fs::remove_file(folder.path("app.dwp")).unwrap();
            let halved = load(&search(), &folder.path("app"), None);
            assert_eq!(stack_at(&halved, marker), "outer(int) inlines.cpp:5", "{compiler}");
            assert!(halved.has_missed_split_dwarf());
        }
    }
}

#[test]
fn dwz_moves_names_to_another_file() {
    for options in ["-r", "-r --dwarf-5"] {
        let folder = Folder::new();
        let Some(marker) = build(&folder, "g++") else { return };
        folder.write("twin", folder.read("app"));
        let Some(_) = folder.run(&format!("dwz {options} -m shared.debug app twin")) else { return };
        let stack = || stack_at(&load(&search(), &folder.path("app"), None), marker);
        assert_eq!(stack(), STACK);
        std::fs::remove_file(folder.path("shared.debug")).unwrap();
        assert_ne!(stack(), STACK, "the test proves nothing");
    }
}

#[test]
fn a_debug_file_is_found_in_each_usual_place() {
    let folder = Folder::new();
    let Some(marker) = build_stripped(&folder, "g++") else { return };
    folder.run("objcopy --add-gnu-debuglink=app.debug app");
    let by_id = by_build_id(&build_id_of(&folder.path("app")).unwrap());
    folder.rename("app", "root/usr/lib/app");
    let search = Search { symfs: Some(folder.path("root")), ..search() };
    let stack = || stack_at(&load(&search, "/usr/lib/app".as_ref(), None), marker);
    assert_eq!(stack(), "");
    for place in [
        "usr/lib/app.debug",
        "usr/lib/.debug/app.debug",
        "usr/lib/.debug/app",
        "usr/lib/debug/usr/lib/app.debug",
        "usr/lib/debug/usr/lib/app",
        "usr/lib/debug/lib/app",
        &format!("usr/lib/debug/{by_id}.debug"),
        &format!(".debug/{by_id}/debug"),
    ] {
        let copy = folder.write(&format!("root/{place}"), folder.read("app.debug"));
        assert_eq!(stack(), STACK, "{place}");
        std::fs::remove_file(copy).unwrap();
    }
}

#[test]
fn a_stale_debug_file_is_refused_by_its_checksum() {
    let folder = Folder::new();
    let Some(marker) = build_stripped(&folder, "g++ -Wl,--build-id=none") else { return };
    folder.run("objcopy --add-gnu-debuglink=app.debug app");
    let stack = || stack_at(&load(&search(), &folder.path("app"), None), marker);
    assert_eq!(stack(), STACK);
    folder.write("app.debug", [folder.read("app.debug"), vec![0]].concat());
    assert_eq!(stack(), "");
}

#[test]
fn mini_debug_info_gives_symbols() {
    let folder = Folder::new();
    let Some(marker) = build_stripped(&folder, "g++") else { return };
    folder.run("objcopy --strip-debug app.debug mini");
    let Some(_) = folder.run("xz mini") else { return };
    folder.run("objcopy --add-section .gnu_debugdata=mini.xz app");
    assert_eq!(stack_at(&load(&search(), &folder.path("app"), None), marker), "outer(int)");
}

#[test]
fn a_rebuilt_binary_is_not_used_and_its_cached_copy_is() {
    let folder = Folder::new();
    let Some(marker) = build(&folder, "g++") else { return };
    let recorded = build_id_of(&folder.path("app")).unwrap();
    folder.rename("app", &format!("cache/{}/elf", by_build_id(&recorded)));
    build(&folder, "g++ -gdwarf-4");

    let refused = load(&search(), &folder.path("app"), Some(&recorded));
    assert_eq!(stack_at(&refused, marker), "");
    assert!(
        matches!(&notices(&refused)[..], [Notice::WrongBuildId { recorded: id, .. }] if *id == hex(&recorded))
    );
    for search in [
        Search { build_id_cache: Some(folder.path("cache")), ..search() },
        Search { bundles: vec![folder.path("cache")], ..search() },
    ] {
        let cached = load(&search, &folder.path("app"), Some(&recorded));
        assert_eq!((stack_at(&cached, marker).as_str(), notices(&cached)), (STACK, vec![]));
    }
}

#[test]
fn companions_are_the_files_that_must_travel_with_a_binary() {
    let folder = Folder::new();
    let Some(_) = build_stripped(&folder, "g++ -gsplit-dwarf") else { return };
    folder.run("objcopy --add-gnu-debuglink=app.debug app");
    let companions = load(&search(), &folder.path("app"), None).companions();
    assert_eq!(companions, [folder.path("app.debug"), folder.path("app.dwo")]);
}

#[test]
fn a_containers_files_are_under_its_root() {
    let folder = Folder::new();
    let Some(marker) = build(&folder, "g++") else { return };
    folder.rename("app", "proc/root/opt/app");
    folder.write("proc/status", "Name:\tnode\nNStgid:\t4242\t7\n");
    folder.write("proc/root/tmp/perf-7.map", "1000 10 compiled\n");
    let root = folder.path("proc/root");
    let load = |path| Binary::load(&search(), &Wanted { path, root: Some(&root), ..Wanted::default() });
    assert_eq!(stack_at(&load(b"/opt/app"), marker), STACK);
    assert_eq!(name_at(&load(b"/tmp/perf-4242.map"), 0x1008).unwrap(), "compiled");
}

#[test]
fn the_vdso_is_this_processs_own_only_when_that_is_the_right_one() {
    let load = |search: &Search, build_id| {
        Binary::load(search, &Wanted { path: b"[vdso]", build_id, ..Wanted::default() })
    };
    let own = load(&search(), None);
    assert!(
        (0..0x4000).any(|offset| name_at(&own, offset).is_some_and(|name| name.contains("gettimeofday")))
    );
    let foreign = Search { foreign: true, ..search() };
    assert_eq!(load(&foreign, own.build_id()).symbol_count(), own.symbol_count());
    assert_eq!(load(&foreign, None).symbol_count(), 0);
    assert_eq!(load(&search(), Some(&[1; 20])).symbol_count(), 0);
}

#[test]
fn what_is_no_regular_file_is_left_alone() {
    let folder = Folder::new();
    let Some(_) = folder.run("mkfifo pipe") else { return };
    for path in [folder.path("pipe"), folder.path(""), "/dev/zero".into()] {
        assert!(matches!(notices(&load(&search(), &path, None))[..], [Notice::NotFound { .. }]));
    }
}

#[test]
fn damage_costs_only_detail() {
    let folder = Folder::new();
    let Some(marker) = build(&folder, "g++ -Wl,-z,noseparate-code") else { return };
    let whole = folder.read("app");
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let mut intact = 0;
    for round in 0..3000 {
        let mut bytes = whole.clone();
        for _ in 0..8 {
            let (at, length) = (random(bytes.len() - 8), 1 << random(4));
            bytes[at..at + length].fill([0, 0xff, random(256) as u8][random(3)]);
        }
        bytes.truncate(if round % 50 == 0 { random(whole.len()) } else { whole.len() });
        let binary = load(&search(), &folder.write("damaged", bytes), None);
        intact += usize::from(stack_at(&binary, marker) == STACK);
        for offset in (marker.saturating_sub(400)..marker + 40).step_by(13) {
            stack_at(&binary, offset);
            let registers = ferf_symbols::Registers::from_sample(
                ferf_symbols::Architecture::X86_64,
                0x1c0,
                [64, 0, offset],
            );
            let mapped = |address| ferf_symbols::Mapped::File(&binary, address);
            ferf_symbols::Unwinder::default().unwind(
                registers.unwrap(),
                &whole[..256],
                mapped,
                8,
                &mut Vec::new(),
            );
        }
    }
    assert!((300..2900).contains(&intact), "{intact} intact");
}

/// Serves `answer`'s bytes for each request's path, keeps the connection open, and logs the path.
fn serve(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let requests = log.clone();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let token = head.iter().find_map(|line| line.strip_prefix("x-token:")).unwrap_or_default();
            requests.lock().unwrap().push(format!("{path}{token}"));
            stream.write_all(&answer(path)).unwrap();
            open.push(stream);
        }
    });
    (url, log)
}

fn response(status: u32, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n").as_bytes(), body]
        .concat()
}

fn settings(folder: &Folder, urls: &str) -> DebuginfodSettings {
    DebuginfodSettings { urls: urls.into(), cache: folder.path("cache"), ..Default::default() }
}

fn search_with(settings: DebuginfodSettings) -> Search {
    Search { debuginfod: Debuginfod::new(settings), ..search() }
}

fn asking(folder: &Folder, urls: &str, timeout: Duration) -> Search {
    search_with(DebuginfodSettings { timeout: Some(timeout), ..settings(folder, urls) })
}

#[test]
fn debuginfod_is_asked_once_for_each_file() {
    let folder = Folder::new();
    let Some(marker) = build_stripped(&folder, "g++") else { return };
    let path = format!("/buildid/{}/debuginfo", hex(&build_id_of(&folder.path("app")).unwrap()));
    let (wanted, file) = (path.clone(), folder.read("app.debug"));
    let (empty, refused) = serve(|_| response(404, 0, b""));
    let (full, served) =
        serve(
            move |path| if path == wanted { response(200, file.len(), &file) } else { response(404, 0, b"") },
        );
    for _ in 0..2 {
        let search = asking(&folder, &format!("{empty} ima:ignore {full}/"), Duration::from_secs(60));
        assert_eq!(stack_at(&load(&search, &folder.path("app"), None), marker), STACK);
        assert!(matches!(
            notices(&load(&search, "/absent".as_ref(), Some(&[7])))[..],
            [Notice::NotFound { .. }]
        ));
    }
    let expected = [path.as_str(), "/buildid/07/executable", "/buildid/07/debuginfo"];
    assert_eq!(*served.lock().unwrap(), expected);
    assert_eq!(*refused.lock().unwrap(), expected);
}

#[test]
fn a_debuginfod_server_that_stalls_or_lies_is_reported() {
    let folder = Folder::new();
    for (answer, requests) in
        [(Vec::new(), 1), (response(200, 100, b"half"), 1), (response(200, 4, b"junk"), 2)]
    {
        let (url, log) = serve(move |_| answer.clone());
        let binary = load(&asking(&folder, &url, Duration::from_secs(1)), "/absent".as_ref(), Some(&[7]));
        assert!(matches!(notices(&binary)[0], Notice::DownloadFailed { .. }), "{:?}", notices(&binary));
        assert_eq!(log.lock().unwrap().len(), requests);
        assert_eq!(std::fs::read_dir(folder.path("cache/07")).unwrap().count(), 0);
    }
}

#[test]
fn a_distributions_server_hears_only_of_the_systems_files() {
    let folder = Folder::new();
    let (public, heard) = serve(|_| response(404, 0, b""));
    let (own, asked) = serve(|_| response(404, 0, b""));
    let urls = settings(&folder, &format!("{public} {own}"));
    let search = search_with(DebuginfodSettings { distribution_urls: format!("{public}/\n"), ..urls });
    for (path, id) in
        [("/home/me/app", 1), ("/usr/local/bin/absent", 2), ("/usr/lib/absent.so", 3), ("/home/me/app", 1)]
    {
        load(&search, path.as_ref(), Some(&[id]));
    }
    assert_eq!(*heard.lock().unwrap(), ["/buildid/03/executable", "/buildid/03/debuginfo"]);
    assert_eq!(asked.lock().unwrap().len(), 6);
}

#[test]
fn a_silent_server_is_not_waited_for_in_the_next_run() {
    let folder = Folder::new();
    let (url, log) = serve(|_| Vec::new());
    for id in [1, 2] {
        let binary = load(&asking(&folder, &url, Duration::from_secs(1)), "/absent".as_ref(), Some(&[id]));
        assert!(matches!(notices(&binary)[0], Notice::DownloadFailed { .. }));
    }
    assert_eq!(log.lock().unwrap().len(), 1);
}

#[test]
fn debuginfod_sends_headers_and_keeps_to_its_time_limit() {
    let folder = Folder::new();
    let (url, log) = serve(|_| response(200, 100, b"half"));
    let headers = "X-Token: secret\n\n".to_owned();
    let limited =
        DebuginfodSettings { headers, max_time: Some(Duration::from_secs(2)), ..settings(&folder, &url) };
    let binary = load(&search_with(limited), "/absent".as_ref(), Some(&[7]));
    assert!(notices(&binary)[0].to_string().contains("DEBUGINFOD_MAXTIME"), "{:?}", notices(&binary));
    assert_eq!(log.lock().unwrap()[0], "/buildid/07/executable secret");
}

#[test]
fn a_folder_can_be_a_server_and_unchecked_signatures_stay_out_of_the_shared_cache() {
    let folder = Folder::new();
    let Some(marker) = build_stripped(&folder, "g++") else { return };
    let id = hex(&build_id_of(&folder.path("app")).unwrap());
    folder.rename("app.debug", &format!("server/buildid/{id}/debuginfo"));
    let enforcing = settings(&folder, &format!("ima:enforcing file://{}", folder.path("server").display()));

    let small = search_with(DebuginfodSettings { max_size: Some(100), ..enforcing.clone() });
    let refused = load(&small, &folder.path("app"), None);
    assert!(notices(&refused)[0].to_string().contains("DEBUGINFOD_MAXSIZE"));
    assert_eq!(stack_at(&load(&search_with(enforcing), &folder.path("app"), None), marker), STACK);
    assert!(!folder.path(&format!("cache/{id}/debuginfo")).exists());
}

#[test]
fn a_debug_file_alone_gives_the_right_names_or_none() {
    for flags in ["-pie", "-no-pie", "-pie -Wl,-z,noseparate-code", "-pie -Wl,-z,max-page-size=0x200000"] {
        let folder = Folder::new();
        folder
            .write("a.c", "int data = 1; int first() { return 1; } int second() { return 2; } int main() {}");
        let Some(_) = folder.run(&format!("gcc -g -Wl,--build-id {flags} a.c -o app")) else { return };
        let Some(_) = folder.run("objcopy --only-keep-debug app app.debug") else { return };
        let id = build_id_of(&folder.path("app")).unwrap();
        folder.rename("app.debug", &format!("root/usr/lib/debug/{}.debug", by_build_id(&id)));
        let search = Search { symfs: Some(folder.path("root")), ..search() };
        let mapped_from = |offset| {
            let mapping = Some(FirstMapping { code_offset: Some(offset), ..FirstMapping::default() });
            Binary::load(&search, &Wanted { path: b"/app", build_id: Some(&id), root: None, mapping })
        };
        let binary = mapped_from(folder.offset_of("app", "main") & !0xfff);
        for name in ["first", "second", "main", "data"] {
            assert_eq!(name_at(&binary, folder.offset_of("app", name)).as_deref(), Some(name), "{flags}");
        }
        assert_eq!(mapped_from(1 << 30).symbol_count(), 0);
    }
}
