// Two threads take turns on the CPU that the argument names. The first uses 300 ms of it, in user code, and the one
// called `second` uses 100 ms, in the kernel.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 100 };
static sem_t turn[2];
static int zeros;

static double cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void compute(void) {
    for (volatile int i = 0; i < 20000; i++) {}
}

static void read_zeros(void) {
    static char buffer[1 << 17];
    if (read(zeros, buffer, sizeof buffer) < 0)
        abort();
}

static void take_turns(int own, int milliseconds, void (*work)(void)) {
    for (int round = 1; round <= TURNS; round++) {
        sem_wait(&turn[own]);
        while (cpu_milliseconds() < round * milliseconds)
            work();
        sem_post(&turn[!own]);
    }
}

static void *second(void *unused) {
    pthread_setname_np(pthread_self(), "second");
    take_turns(1, 1, read_zeros);
    return unused;
}

int main(int argc, char **argv) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(atoi(argv[1]), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    zeros = open("/dev/zero", O_RDONLY);
    sem_init(&turn[0], 0, 1);
    sem_init(&turn[1], 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, second, NULL);
    take_turns(0, 3, compute);
    return pthread_join(thread, NULL);
}
