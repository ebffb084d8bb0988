/* The program of the folder 3a059c8. A child sleeps for 0.3 s and then writes to a pipe, which its parent has been
   reading. The parent then computes. It needs no C library, so that a bundle of it is small. */
#ifndef TURNS
#define TURNS 40000000
#endif
#define APART __attribute__((noinline))

enum { READ = 0, WRITE = 1, PIPE = 22, NANOSLEEP = 35, FORK = 57, EXIT = 60, WAIT4 = 61 };

volatile long sum;
static int ends[2];

static inline __attribute__((always_inline)) long call(long number, long first, const void *second, long third) {
    register long fourth __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(fourth) : "rcx", "r11", "memory");
    return number;
}

APART void nap(void) { call(NANOSLEEP, (long)(long[]){0, 300000000}, 0, 0); }
APART void answer(void) { call(WRITE, ends[1], "!", 1); }
APART void await(void) { call(READ, ends[0], (char[1]){0}, 1); }
APART void compute(void) { for (long i = 0; i < TURNS; i++) sum += i; }

APART int main(void) {
    call(PIPE, (long)ends, 0, 0);
    if (call(FORK, 0, 0, 0) == 0) {
        nap();
        answer();
        call(EXIT, 0, 0, 0);
    }
    await();
    compute();
    call(WAIT4, -1, 0, 0);
    return 0;
}

__asm__(".text\n.globl _start\n.type _start, @function\n_start: .cfi_startproc\n.cfi_undefined rip\n"
        "call main\nmov $60, %eax\nxor %edi, %edi\nsyscall\n.cfi_endproc\n.size _start, . - _start");
