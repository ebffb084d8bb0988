// Spends its time at a known depth: main > outer > middle (inlined) > leaf, which calls the C library.
#include <stdio.h>
#include <string.h>
#include "variants.h"

#ifndef UNPADDED
// perf finds no debug data for the first 64 KB of a position-independent file.
asm(".pushsection .text.unlikely, \"ax\"\n.skip 0x10000\n.popsection");
const char padding[0x10000] = {1};
#endif

volatile long sink;
char text[64];

__attribute__((noinline)) void leaf(long rounds) {
    for (long i = 0; i < rounds; i++) sink += square(i);
    snprintf(text, sizeof text, "%ld", sink);
    sink += strlen(text);
}

static inline __attribute__((always_inline)) void middle(long rounds) {
    leaf(rounds);
    sink++;
}

__attribute__((noinline)) void outer(long rounds) {
#ifdef DEEP
    volatile char big[DEEP];
    for (int i = 0; i < TOUCHED; i++) big[i] = 1;
#endif
    for (int i = 0; i < 400000; i++) middle(rounds);
}

int main(int count, char **arguments) {
    warm_up();
    outer(count * 100);
    return sink == 0;
}
