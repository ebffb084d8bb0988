//! .NET and Go, and the runtimes that cannot be read.

use std::fs;
use std::path::Path;

use ferf_testkit::place::Place;
use ferf_testkit::tool;

use super::{Folded, Program, doubt, verdict};

#[test]
fn dotnets_map_is_private_and_goes_into_the_recording() {
    let (Some(place), Some(_)) = (Place::new(), tool("dotnet")) else { return };
    let source = r#"using System; using System.IO;
    class Hot {
        static int Spin() { int x = 1; for (int i = 0; i < 2000000000; i++) x = x * x + i; return x; }
        static void Main() {
            string folder = Environment.GetEnvironmentVariable("DOTNET_PerfMapJitDumpPath");
            Console.WriteLine($"{folder} {(int)File.GetUnixFileMode(folder)} {Spin()}");
        } }"#;
    fs::write(place.path("Hot.cs"), source).unwrap();
    // The compiler alone needs no package from the network.
    place.shell(
        r#"export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
        sdk=$(dotnet --list-sdks | sed -nE '$s/(.*) \[(.*)\]/\2\/\1/p'); runtime=$(ls -d $sdk/../../shared/Microsoft.NETCore.App/* | tail -1)
        dotnet $sdk/Roslyn/bincore/csc.dll -nologo -optimize -r:$runtime/System.{Private.CoreLib,Runtime,Console}.dll -out:Hot.dll Hot.cs
        echo '{"runtimeOptions":{"framework":{"name":"Microsoft.NETCore.App","version":"'${runtime##*/}'"}}}' >Hot.runtimeconfig.json"#,
    );
    let printed =
        place.shell("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 $FERF flamegraph --keep data -- dotnet Hot.dll");
    let [folder, mode, _] = Vec::from_iter(printed.split_whitespace())[..] else { panic!("{printed}") };
    assert_eq!(mode.parse(), Ok(0o700));
    assert!(!Path::new(folder).exists());
    Folded::of(&place, "").assert_mostly(&["coreclr_execute_assembly", "int32 [Hot] Hot::Spin"]);
}

#[test]
fn gos_stack_growth_keeps_its_goroutines_callers() {
    let (Some(place), Some(_)) = (Place::new(), tool("go1.26")) else { return };
    let source = "package main
        import \"time\"
        var sink int\n//go:noinline
        func down(n int) int { var room [64]int; room[n&63] = n; if n == 0 { return 0 }; return down(n-1) + room[sink&63] }
        func work(done chan int) { done <- down(100) }
        func main() { done := make(chan int); for t := time.Now(); time.Since(t) < 2e9; { go work(done); <-done } }";
    fs::write(place.path("grow.go"), source).unwrap();
    place.shell("GOPROXY=off GOTOOLCHAIN=local go1.26 build -o grow grow.go");
    place.ferf("flamegraph --keep data -- ./grow");
    let folded = Folded::of(&place, "");
    let growing = folded.share_of_path(&["runtime.newstack"]);
    let placed = folded.share_of_path(&["main.work", "main.down", "runtime.newstack"]);
    let marked = folded.share_of_path(&["[cut short]", "runtime.newstack"]);
    assert!(growing > 10.0 && placed > growing / 2.0, "{placed}% of {growing}%");
    assert!(placed + marked > 0.99 * growing, "{placed}% and {marked}% of {growing}%");
}

#[test]
fn the_verdict_says_that_perls_functions_are_missing() {
    let (Some(place), Some(_)) = (Place::new(), tool("perl")) else { return };
    place.ferf("flamegraph --keep data -- perl -e '$x += $_ for 1 .. 20_000_000'");
    let sentence = doubt(&verdict(&place, ""), "no_hosted_functions").unwrap();
    assert!(sentence.starts_with("Perl functions are missing, since ferf cannot read"), "{sentence}");
}

#[test]
fn the_verdict_says_that_a_runtime_was_not_asked_for() {
    for program in Program::each() {
        program.place.ferf(&format!("flamegraph --no-runtimes --keep data -- {} plain 1", program.command));
        let verdict = verdict(&program.place, "");
        let doubts = verdict["doubts"].to_string();
        assert!(doubts.contains("ferf record --runtimes"), "{verdict:#}");
    }
}

#[test]
fn the_verdict_says_that_reading_is_forbidden() {
    let Some(program) = ferf_testkit::root().and_then(|()| Program::python("/usr/bin/python3")) else {
        return;
    };
    let running = program.start("", "plain");
    program.place.shell(
        "cp $FERF ferf; chmod 777 .
         setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +perfmon --ambient-caps +perfmon \
             ./ferf record -q -a --runtimes -F 997 -o data -- sleep 1
         chown root data",
    );
    let verdict = verdict(&program.place, &format!("--pid {}", running.0.id()));
    let sentence = doubt(&verdict, "no_hosted_functions").unwrap_or_else(|| panic!("{verdict:#}"));
    assert!(sentence.contains("forbids"), "{sentence}");
}

/// It exports what ferf looks for in a Python, and fills that with pointers that lead nowhere, or in a circle.
#[test]
fn a_runtime_of_nonsense_keeps_its_native_stacks() {
    let Some(place) = Place::new() else { return };
    let source = "unsigned long _PyRuntime[4096];
        const unsigned long Py_Version = VERSION;
        void Py_Initialize(void) {}
        void _PyEval_EvalFrameDefault(void) { for (volatile long i = 0; i < 300000000; i++); }
        int main(void) {
            for (int i = 0; i < 4096; i++) _PyRuntime[i] = FILLING;
            _PyEval_EvalFrameDefault();
        }";
    fs::write(place.path("fake.c"), source).unwrap();
    for (version, filling, code) in [
        ("0x030b00f0", "(long)_PyRuntime", "unread_frames"),
        ("0x030c00f0", "i*0x9e3779b97f4a7c15", "unread_frames"),
        ("0x036300f0", "0", "no_hosted_functions"),
    ] {
        place.run("cc", &format!("-rdynamic -DVERSION={version} -DFILLING={filling} -o python fake.c"));
        place.ferf("flamegraph --keep data -- ./python");
        let folded = Folded::of(&place, "");
        folded.assert_mostly(&["main", "_PyEval_EvalFrameDefault"]);
        assert_eq!(folded.share_of_path(&["py::"]), 0.0);
        let verdict = verdict(&place, "");
        assert!(doubt(&verdict, code).is_some(), "{version}: {verdict:#}");
    }
}
