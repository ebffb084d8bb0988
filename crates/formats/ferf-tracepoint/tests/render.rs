//! Small formats with known answers, and damaged ones.

use ferf_tracepoint::{Error, FieldKind, KernelNames, Tracepoint, TracingData, TracingDataBuilder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const FIELDS: &str = "name: probe\nID: 9\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:short small;\toffset:2;\tsize:2;\tsigned:1;
\tfield:int n;\toffset:4;\tsize:4;\tsigned:1;
\tfield:void * address;\toffset:8;\tsize:8;\tsigned:0;
\tfield:u8 bytes[16];\toffset:16;\tsize:16;\tsigned:0;
\tfield:__data_loc char[] text;\toffset:32;\tsize:4;\tsigned:0;
\tfield:__rel_loc char[] near;\toffset:36;\tsize:4;\tsigned:0;

print fmt: ";

struct OneFunction;

impl KernelNames for OneFunction {
    fn function_at(&self, address: u64) -> Option<(&[u8], u64)> {
        (0x1000..0x2000).contains(&address).then_some((b"schedule", 0x1000))
    }
}

fn payload(n: i32, bytes: [u8; 16]) -> Vec<u8> {
    let head = [&9u16.to_ne_bytes()[..], &(-2i16).to_ne_bytes(), &n.to_ne_bytes(), &0x1234u64.to_ne_bytes()];
    let locations = [(4 << 16 | 40u32).to_ne_bytes(), (3 << 16 | 4u32).to_ne_bytes()];
    [head.concat(), bytes.to_vec(), locations.concat(), b"abc\0xy\0".to_vec()].concat()
}

fn probe(print: &str) -> Tracepoint {
    Tracepoint::parse("test", format!("{FIELDS}{print}\n").as_bytes()).unwrap()
}

fn text(event: &Tracepoint, raw: &[u8]) -> String {
    let mut out = Vec::new();
    event.render(raw, &OneFunction, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

#[track_caller]
fn check(print: &str, n: i32, expected: &str) {
    assert_eq!(text(&probe(print), &payload(n, std::array::from_fn(|at| at as u8))), expected);
}

#[test]
fn conversions_follow_printf() {
    let four = "REC->n, REC->n, REC->n, REC->n";
    check(&format!(r#""%5d|%-5d|%05d|%.3d", {four}"#), -7, "   -7|-7   |-0007|-007");
    check(&format!(r#""%#x|%#06X|%#o|%+d", {four}"#), 10, "0xa|0X000A|012|+10");
    check(&format!(r#""%hhu|%hd|%u|%ld", {four}"#), -1, "255|-1|4294967295|4294967295");
    check(r#""%#x|%.0d|%%|%p", REC->n, REC->n, REC->n"#, 0, "0||%|(nil)");
    check(r#""%.*s|%-4s|%*d", REC->n, __get_str(text), __get_rel_str(near), 3, 1"#, 2, "ab|xy  |  1");
}

#[test]
fn tables_name_values() {
    let flags = r#""%s", __print_flags(REC->n, "|", { 1 << 0, "A" }, { (unsigned)2, "B" })"#;
    check(flags, 3, "A|B");
    check(flags, 10, "B|0x8");
    check(flags, 0, "");
    let symbolic = r#""%s", __print_symbolic(REC->n, { TIMER_SOFTIRQ, "TIMER" }, { 2, "two" })"#;
    check(symbolic, 1, "TIMER");
    check(symbolic, 5, "0x5");
}

#[test]
fn arrays_masks_and_pointers() {
    check(
        r#""%s %s", __print_hex(REC->bytes, 3), __print_array(REC->bytes, REC->n, 1)"#,
        2,
        "00 01 02 {0x0,0x1}",
    );
    check(r#""%s %s", __get_bitmask(text), __get_cpumask(text)"#, 0, "00636261 0,5-6,9,13-14,16-17,21-22");
    check(r#""%ps %pS %pS", REC->address, REC->address, REC->n"#, 1, "schedule schedule+0x234 0x1");
    check(r#""%pUl %d", REC->bytes, REC->bytes[REC->n]"#, 5, "03020100-0504-0706-0809-0a0b0c0d0e0f 5");
    check(r#""%*phC", 2, __get_dynamic_array(text)"#, 0, "61:62");
}

#[test]
fn ipv6_addresses_are_compressed() {
    let event = probe(r#""%pI6c", REC->bytes"#);
    for address in ["::", "::1", "fe80::", "1:0:2:3:4:5:6:7", "1::2:0:0:3:4", "1:0:0:2::3", "::ffff:10.0.0.1"]
    {
        let bytes = address.parse::<std::net::Ipv6Addr>().unwrap().octets();
        assert_eq!(text(&event, &payload(0, bytes)), address);
    }
}

/// perf reads `a & (b | c)` as `(a & b) | c`, chains `?:` from the left, and takes `^` for 0.
#[test]
fn operators_group_as_in_c() {
    check("\"a\tb\"", 0, "a\tb");
    check(r#""%d", REC->n & (2 | 4)"#, 1, "0");
    check(r#""%s", REC->n == 1 ? "one" : REC->n == 2 ? "two" : "many""#, 1, "one");
    check(r#""%d %d", 10 - REC->n - 1, REC->n ^ 1"#, 3, "6 2");
    check(r#""%d", 1 / REC->n"#, 0, "0");
}

/// perf takes every number for an unsigned one.
#[test]
fn signed_values_behave_as_in_c() {
    check(r#""%s", REC->n < 0 ? "failed" : "done""#, -5, "failed");
    check(r#""%d %d %d", REC->n == -1, REC->n > REC->small, REC->n - 1 >= 0"#, -1, "1 1 0");
    check(r#""%d %d %d", REC->n / 2, REC->n % 4, REC->n >> 1"#, -7, "-3 -3 -4");
    check(r#""%d %ld %d", REC->small, (long)REC->n, (s8)REC->n"#, -3, "-2 -3 -3");
    check(r#""%d %d %d", REC->n < 0U, (u32)REC->n > 5, REC->n < REC->address"#, -1, "0 1 0");
    check(r#""%d %lu", REC->address < (1UL << 63), (1UL << 63) >> 62"#, 0, "1 2");
}

/// perf prints a field as bytes for good once it has held something other than text.
#[test]
fn the_fallback_judges_each_payload_afresh() {
    let event = probe(r#""%u", jiffies_to_msecs(REC->n)"#);
    assert!(text(&event, &payload(1, [1; 16])).contains(" bytes=ARRAY[01, 01, "));
    assert_eq!(
        text(&event, &payload(-1, *b"sixteen letters!")),
        "[FAILED TO PARSE] small=-2 n=-1 address=0x1234 bytes=sixteen letters! text=abc near=xy"
    );
}

#[test]
fn fields_can_be_read() {
    let (event, raw) = (probe(r#""""#), payload(7, [0; 16]));
    assert_eq!((event.common_fields().len(), event.fields().len()), (1, 6));
    assert_eq!(event.field("small").unwrap().integer(&raw), Some(-2i64 as u64));
    let near = event.field("near").unwrap();
    assert_eq!((near.kind(), near.is_string()), (FieldKind::Relative, true));
    assert_eq!(near.string(&raw), Some(&b"xy"[..]));
    assert_eq!(near.string(&raw[..44]), None);
}

#[test]
fn a_big_endian_32_bit_kernel() {
    let format = "name: e\nID: 3\nformat:\n\tfield:char * s;\toffset:0;\tsize:4;\tsigned:0;\n\n\
                  print fmt: \"%s %x\", REC->s, REC->s\n";
    let strings = "0xc0000010 : \"idle\"\n";
    let blob = [
        &b"\x17\x08\x44tracing0.5\0\x01\x04\0\0\x10\0"[..],
        b"header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0",
        b"\0\0\0\0\0\0\0\x01sys\0\0\0\0\x01",
        &(format.len() as u64).to_be_bytes(),
        format.as_bytes(),
        &[0; 4],
        &(strings.len() as u32).to_be_bytes(),
        strings.as_bytes(),
    ];
    let event = TracingData::parse(&blob.concat()).unwrap().event(3).unwrap();
    assert_eq!(text(&event, &[0xc0, 0, 0, 0x10]), "idle c0000010");
}

#[test]
fn every_cut_of_tracing_data_is_an_error() {
    let mut builder = TracingDataBuilder { saved_cmdlines: b"12 Web Content\n".into(), ..Default::default() };
    builder.formats.insert("test".into(), vec![FIELDS.into()]);
    let blob = builder.build();
    assert_eq!(TracingData::parse(&blob).unwrap().saved_command(12), Some(&b"Web Content"[..]));
    for length in 0..blob.len() {
        assert!(matches!(TracingData::parse(&blob[..length]), Err(Error::Truncated { .. })), "{length}");
    }
}

#[test]
fn deep_expressions_fall_back() {
    for part in ["(", "-", "REC->n + ", "REC->n ? 1 : ", "(int)", "__print_symbolic("] {
        let event = probe(&format!("\"%d\", {}1", part.repeat(100_000)));
        assert!(text(&event, &[]).starts_with("[FAILED TO PARSE]"));
    }
}

fn any_argument() -> impl Strategy<Value = String> {
    let leaves =
        vec!["REC->n", "REC->bytes", "REC->text", "REC->none", "0", "-1", "__get_str(near)", "\"s\""];
    let shapes = vec![
        "(A / B)",
        "(A << B)",
        "(A ? B : A)",
        "((u64 *)A)[B]",
        "__print_hex(A, B)",
        "__print_array(A, B, B)",
        "__print_flags(A, \"|\", { B, B })",
        "__get_cpumask(text)",
        "__get_dynamic_array(text)",
    ];
    prop::sample::select(leaves).prop_map(String::from).prop_recursive(3, 12, 2, move |inner| {
        (prop::sample::select(shapes.clone()), inner.clone(), inner)
            .prop_map(|(shape, a, b)| shape.replace('A', &a).replace('B', &b))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_payload_renders_after_what_was_there(
        conversion in "%[-0#]?[*5]?(\\.[*2])?(s|d|lx|c|pM|pISpc|pI6c|pi4|pU|ph|pS)",
        arguments in prop::collection::vec(any_argument(), 2),
        raw in prop::collection::vec(prop_oneof![Just(0u8), 0..48u8, any::<u8>()], 0..64),
    ) {
        let mut out = b"before ".to_vec();
        probe(&format!("\"{conversion}\", {}", arguments.join(", "))).render(&raw, &OneFunction, &mut out);
        prop_assert!(out.starts_with(b"before ") && out.len() < 1 << 18);
    }
}
