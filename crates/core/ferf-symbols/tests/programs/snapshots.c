// Writes what a sample holds, registers and stack, at every instruction of a known call path:
// main > outer > dynamic > realigned > (kill > signal >) handler > leaf > labs.
// On AArch64, which has no trap flag, it does so at each breakpoint instead.
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
static volatile long sink;
static char *top;
static int output, pid;

#ifdef __x86_64__
asm(".text\n.type set_flags, @function\nset_flags: .cfi_startproc\npush %rdi\n.cfi_adjust_cfa_offset 8\n"
    "popf\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n.size set_flags, .-set_flags");
void set_flags(long);
#define STEP(on) set_flags(0x202 | on << 8)
#define STOP()
#else
#define STEP(on)
#define STOP() asm volatile("brk #0" ::: "memory")
// The kernel's own is in the vdso, which an emulator may not have.
asm(".text\n.globl trampoline\n.type trampoline, %function\nnop\ntrampoline: mov x8, #139\nsvc #0\n.size trampoline, 8");
void trampoline(void);
#endif

static void snapshot(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    uint64_t record[34] = {0};
#ifdef __x86_64__
    int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP};
    for (int i = 0; i < 9; i++) record[i] = machine->gregs[order[i]];
    for (int i = 0; i < 8; i++) record[16 + i] = machine->gregs[REG_R8 + i];
    char *sp = (char *)record[7];
#else
    for (int i = 0; i < 31; i++) record[i] = machine->regs[i];
    char *sp = (char *)(record[31] = machine->sp);
    record[32] = machine->pc;
    machine->pc += 4;
#endif
    record[33] = top - sp;
    syscall(SYS_write, output, record, sizeof record);
    syscall(SYS_write, output, sp, top - sp);
}

KEEP void leaf(void) { STOP(); sink = labs(sink); }
KEEP void innermost(void) { STOP(); sink++; }
KEEP void handler(int signal) { STEP(1); leaf(); innermost(); STOP(); sink++; }
KEEP void realigned(int size) {
    _Alignas(256) volatile char aligned[256];
    volatile char *more = alloca(size);
    aligned[0] = more[0] = 1;
    STOP();
    kill(pid, SIGUSR1);
    sink++;
}
KEEP void dynamic(int size) { volatile char array[size]; array[0] = 1; realigned(size); STOP(); sink += array[0]; }
KEEP void outer(int size) { dynamic(size); sink++; }

int main(int count, char **arguments) {
    static char buffer[1 << 16], other_stack[1 << 16];
    top = (char *)arguments, pid = getpid();
    int maps = open("/proc/self/maps", O_RDONLY), copy = creat("maps", 0600);
    for (long size; (size = read(maps, buffer, sizeof buffer)) > 0;) sink = write(copy, buffer, size);
    output = creat("snapshots", 0600);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = snapshot, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
#ifdef __x86_64__
    signal(SIGUSR1, handler);
#else
    unsigned long action[] = {(unsigned long)handler, 0x04000000, (unsigned long)trampoline, 0};
    syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
#endif
    STEP(1);
    outer(count * 100);
    STEP(0);
    return 0;
}
