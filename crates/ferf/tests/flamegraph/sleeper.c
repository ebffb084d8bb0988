// Computes for 300 ms of CPU time, and then sleeps for as long as that took. It prints both in milliseconds.
#include <stdio.h>
#include <time.h>

static volatile unsigned long sink;

static long milliseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void step(void) {
    for (int i = 0; i < 1000000; i++)
        sink += i;
}

__attribute__((noinline)) void compute(void) {
    while (milliseconds(CLOCK_PROCESS_CPUTIME_ID) < 300)
        step();
}

__attribute__((noinline)) void nap(long length) {
    nanosleep(&(struct timespec){length / 1000, length % 1000 * 1000000}, 0);
    sink++;
}

int main(void) {
    long start = milliseconds(CLOCK_MONOTONIC);
    compute();
    long middle = milliseconds(CLOCK_MONOTONIC);
    nap(middle - start);
    printf("%ld %ld\n", middle - start, milliseconds(CLOCK_MONOTONIC) - middle);
    return 0;
}
