// Spins in a signal's handler, on a stack of its own.
#include <signal.h>
#include <stdlib.h>

volatile unsigned long sink;
static void handler(int signal) { for (unsigned long i = 0; i < 600000000; i++) sink += signal; }
__attribute__((noinline)) void inner(void) { *(volatile int *)0 = 0; }
__attribute__((noinline)) void outer(void) { inner(); sink++; }
static void leave(int signal) { handler(signal); _Exit(0); }

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, 0);
    outer();
    return 1;
}
