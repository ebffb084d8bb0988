/* The program behind examples/fib. It needs no C library, so that its bundle holds nothing but itself.
 *
 *   cc -g -O1 -fno-omit-frame-pointer -fno-inline -nostdlib -static -Wl,--build-id,-n \
 *      -ffile-prefix-map="$PWD"=. -o /usr/local/bin/fib fib.c
 *   ferf record --bundle -e cpu-clock:u -F 99 -g -o fib /usr/local/bin/fib
 */

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x) {
    for (int round = 0; round < 400000; round++)
        x = x * 6364136223846793005UL + 1;
    return x;
}

static unsigned long leaf(unsigned long n) {
    volatile unsigned long result = mix(n);
    return result;
}

static unsigned long fib(unsigned long n) {
    return n < 2 ? leaf(n) : fib(n - 1) + fib(n - 2);
}

int main(void) {
    volatile unsigned long result = fib(10);
    return result == 0;
}

/* x86-64: ends the chain of frame pointers, calls main, and exits with its result. */
__asm__(".globl _start\n.type _start, @function\n_start:\n"
        "xor %ebp, %ebp\ncall main\nmov %eax, %edi\nmov $60, %eax\nsyscall\n");
