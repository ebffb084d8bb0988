//! The names of a branch's properties.

use ferf_data::Branch;

/// Empty when the hardware did not say.
pub fn kind_name(branch: &Branch) -> &'static str {
    name_of_kind(branch.kind, branch.extended_kind)
}

pub fn name_of_kind(kind: u8, extended_kind: u8) -> &'static str {
    const KINDS: [&str; 15] = [
        "",
        "COND",
        "UNCOND",
        "IND",
        "CALL",
        "IND_CALL",
        "RET",
        "SYSCALL",
        "SYSRET",
        "COND_CALL",
        "COND_RET",
        "ERET",
        "IRQ",
        "SERROR",
        "NO_TX",
    ];
    const EXTENDED: [&str; 8] =
        ["FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"];
    KINDS.get(usize::from(kind)).or(EXTENDED.get(usize::from(extended_kind))).unwrap_or(&"(null)")
}

/// How speculation turned out, if the hardware said.
pub fn speculation_name(branch: &Branch) -> Option<&'static str> {
    [None, Some("SPEC_WRONG_PATH"), Some("NON_SPEC_CORRECT_PATH"), Some("SPEC_CORRECT_PATH")]
        [usize::from(branch.speculation & 3)]
}
