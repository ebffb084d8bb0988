//! OCaml's and Java's names. The expected spellings are what perf 7.3 prints.

use proptest::prelude::*;

fn spelled(symbol: &str) -> Option<String> {
    ferf_demangle::demangle(symbol.as_bytes()).map(|name| String::from_utf8_lossy(&name).into_owned())
}

#[test]
fn ocaml() {
    for (symbol, name) in [
        ("camlQueue__take_opt_31", Some("Queue.take_opt_31")),
        ("camlApp.$3e$3E$3d_7", Some("App.>>=_7")),
        ("camlFoo___x", Some("Foo._x")),
        ("camlFoo$zz$4", Some("Foo$zz$4")),
        ("caml_alloc", None),
        ("camlfoo__bar", None),
    ] {
        assert_eq!(spelled(symbol).as_deref(), name);
    }
}

#[test]
fn java() {
    for (symbol, name) in [
        (
            "La/B$C;run([[ILx/Y;DFSCJZB)Lx/Y;",
            Some("a.B$C.run(int[][], x.Y, double, float, short, char, long, boolean, byte)"),
        ),
        ("Ljava/lang/Object;<init>()V", Some("java.lang.Object<init>()")),
        ("La/B;", None),
        ("La/B;f(", None),
        ("Lookup", None),
    ] {
        assert_eq!(spelled(symbol).as_deref(), name);
    }
}

/// perf gives the brackets to the next parameter.
#[test]
fn a_java_array_of_objects_keeps_its_brackets() {
    assert_eq!(spelled("La/B;f([Lx/Z;D)V").unwrap(), "a.B.f(x.Z[], double)");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_name_grows_at_most_ninefold(symbol in "(La;f\\(|camlA)[LIZ;/()\\[$_2eé]{0,12}") {
        prop_assert!(spelled(&symbol).is_none_or(|name| (1..=9 * symbol.len()).contains(&name.len())));
    }
}
