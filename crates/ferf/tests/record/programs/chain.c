// outer calls middle, which calls leaf, which spins. The macros choose what else happens.
#define _GNU_SOURCE
#define KEEP __attribute__((noinline, noclone, section("hot")))
// A third of a second on a fast CPU, so that a virtual machine's pause is a small share of it.
#define TURNS 1000000000
volatile unsigned long sink;

__asm__(".pushsection hot,\"ax\"\n.balign 4096\n.popsection");
#ifdef HIDDEN
static
#endif
KEEP void leaf(unsigned long turns) { while (turns--) sink += turns; }
KEEP void middle(unsigned long turns) { leaf(turns); sink++; }
KEEP void outer(unsigned long turns) { middle(turns); sink++; }
__asm__(".pushsection hot_end,\"ax\"\n.balign 4096\nnop\n.popsection");

#ifdef MOVED
#include <string.h>
#include <sys/mman.h>
extern char __start_hot[];
static void move_code(void) {
    static char copy[4096];
    memcpy(copy, __start_hot, sizeof copy);
    mmap(__start_hot, sizeof copy, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(__start_hot, copy, sizeof copy);
    mprotect(__start_hot, sizeof copy, PROT_READ | PROT_EXEC);
}
#endif

#if defined COROUTINE || defined NO_RETURN
#include <stdlib.h>
#include <ucontext.h>
void coroutine(void) { outer(TURNS); exit(0); }
#endif

int main(void) {
#ifdef COROUTINE
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    makecontext(&context, coroutine, 0);
    setcontext(&context);
#endif
#ifdef NO_RETURN
    __asm__ volatile("and $-16, %rsp; push $0; xor %ebp, %ebp; jmp coroutine");
#endif
#ifdef MOVED
    move_code();
#endif
#ifdef FOREVER
    for (;;)
#endif
    outer(TURNS);
    return 0;
}

#ifdef BARE_I386
__asm__(".text\n.globl _start\n_start: .cfi_startproc\n.cfi_undefined eip\n"
        "call main\nmov %eax,%ebx\nmov $1,%eax\nint $0x80\n.cfi_endproc");
#endif
