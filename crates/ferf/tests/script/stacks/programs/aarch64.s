// Each function starts 0x100 after the last, from 0x410000. The test lays out their frames itself.
.macro function name
    .balign 0x100
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

function _start
    .cfi_undefined x30
    bl caller
    brk #0
end _start

function caller
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    bl leaf
    brk #0
end caller

function leaf
    nop
    ret
end leaf
