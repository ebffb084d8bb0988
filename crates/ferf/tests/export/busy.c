/* Spends its time in inlined, recursive and kernel code. */
#include <unistd.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inner(unsigned long n) {
    for (unsigned long i = 0; i < n; i++)
        sink += i * i;
}

static inline __attribute__((always_inline)) void outer(unsigned long n) {
    inner(n);
    sink += getppid();
    inner(n / 2);
}

__attribute__((noinline)) static void descend(int depth) {
    if (depth > 0)
        descend(depth - 1);
    outer(300);
}

int main(void) {
    for (int round = 0; round < 40000; round++) {
        descend(round % 5);
        if (round % 10000 == 0)
            usleep(100);
    }
}
