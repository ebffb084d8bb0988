// threads COUNT MILLISECONDS FRAMES
//
// Each of COUNT threads spins for that much of its own CPU time, beneath `work` and FRAMES calls of `descend`. With 0
// milliseconds they sleep for ever. It prints `ready` once all are there, and at the end its CPU time in nanoseconds.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t start;
static long milliseconds;
static int frames;

static long nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

__attribute__((noinline)) static long spin(void) {
    volatile long sink = 0;
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < milliseconds * 1000000)
        for (int i = 0; i < 1000000; i++)
            sink += i;
    return sink;
}

__attribute__((noinline)) static long descend(int depth) {
    volatile long local = depth;
    return (depth > 1 ? descend(depth - 1) : spin()) + local;
}

__attribute__((noinline)) static void *work(void *unused) {
    pthread_barrier_wait(&start);
    while (milliseconds == 0)
        pause();
    return descend(frames) == 1 ? &frames : unused;
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    int count = atoi(argv[1]);
    milliseconds = atol(argv[2]);
    frames = atoi(argv[3]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&start, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, work, NULL))
            return 2;
    puts("ready");
    fflush(stdout);
    pthread_barrier_wait(&start);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", nanoseconds(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
