//! Registers' names, numbered as in each architecture's `asm/perf_regs.h`.

use std::borrow::Cow;

use ferf_session::Arch;

pub fn name(arch: Arch, number: u32) -> Cow<'static, str> {
    let listed = |names: &'static str, first: u32| {
        Cow::Borrowed(names.split(' ').nth((number - first) as usize).unwrap_or("unknown"))
    };
    let numbered = |prefix: &str, number: u32| Cow::Owned(format!("{prefix}{number}"));
    match (arch, number) {
        (Arch::X86 | Arch::X86_64, ..16) => listed("AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS", 0),
        (Arch::X86 | Arch::X86_64, 16..24) => numbered("R", number - 8),
        // Each takes two words.
        (Arch::X86 | Arch::X86_64, 32..) => numbered("XMM", (number - 32) / 2),
        (Arch::Arm, ..11) | (Arch::PowerPc, ..32) => numbered("r", number),
        (Arch::Arm, _) => listed("fp ip sp lr pc", 11),
        (Arch::AArch64, ..30) => numbered("x", number),
        (Arch::AArch64, 46) => "vg".into(),
        (Arch::AArch64, _) => listed("lr sp pc", 30),
        (Arch::PowerPc, _) => listed(
            "nip msr orig_r3 ctr link xer ccr softe trap dar dsisr sier mmcra mmcr0 mmcr1 mmcr2 mmcr3 sier2 sier3 \
             pmc1 pmc2 pmc3 pmc4 pmc5 pmc6 sdar siar",
            32,
        ),
        (Arch::RiscV, _) => listed(
            "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6",
            0,
        ),
        (Arch::S390, ..16) => numbered("R", number),
        (Arch::S390, 16..32) => numbered("FP", number - 16),
        (Arch::S390, _) => listed("MASK PC", 32),
        (Arch::Mips | Arch::LoongArch, 0) => "PC".into(),
        (Arch::Mips, 1..26) => numbered("$", number),
        (Arch::Mips, 28..32) => numbered("$", number),
        (Arch::LoongArch, 1..32) => numbered("%r", number),
        _ => "unknown".into(),
    }
}
