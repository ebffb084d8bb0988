// stuck           Sleeps, reads a pipe and polls, each for a different time. It prints the three in seconds.
// stuck deadlock  Two threads take two locks in opposite orders, and `main` joins one of them.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile long sink;
static int ends[2];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void in_sleep(void) { sink += usleep(1200000); }
__attribute__((noinline)) void in_poll(void) { sink += poll(0, 0, 600); }

__attribute__((noinline)) void in_read(void) {
    char byte;
    sink += read(ends[0], &byte, 1);
}

// It writes to the pipe after 0.9 s, so that the reader needs no second thread.
static void ring(int signal) { sink += write(ends[1], &signal, 1); }

static double timed(void (*wait)(void)) {
    double start = now();
    wait();
    return now() - start;
}

__attribute__((noinline)) void *wants_right(void *unused) {
    pthread_mutex_lock(&left);
    pthread_barrier_wait(&both_hold_one);
    sink += write(1, "r", 1);
    sink += pthread_mutex_lock(&right);
    return unused;
}

__attribute__((noinline)) void *wants_left(void *unused) {
    pthread_mutex_lock(&right);
    pthread_barrier_wait(&both_hold_one);
    sink += write(1, "l", 1);
    sink += pthread_mutex_lock(&left);
    return unused;
}

__attribute__((noinline)) void in_join(pthread_t thread) { sink += pthread_join(thread, 0); }

int main(int count, char **words) {
    if (count == 1) {
        double slept = timed(in_sleep);
        sink += pipe(ends);
        signal(SIGALRM, ring);
        ualarm(900000, 0);
        double was_read = timed(in_read);
        printf("%f %f %f\n", slept, was_read, timed(in_poll));
        return 0;
    }
    // Where Yama is on, only an ancestor could otherwise read the stacks.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    alarm(300);
    pthread_t first, second;
    pthread_barrier_init(&both_hold_one, 0, 2);
    pthread_create(&first, 0, wants_right, words);
    pthread_create(&second, 0, wants_left, words);
    in_join(first);
}
