// scheduled naps N   Two threads of a child sleep N times each.
// scheduled hops N   Moves to the other of CPUs 0 and 1, N times.
// scheduled work N   Does N million additions on CPU 0, and three times as many on CPU 1.
// scheduled asked N  Sleeps N times before, between and after `enable` and `disable` on the FIFO `ctl`.
// scheduled later N  Starts a thread, which sleeps N times once the FIFO `go` is opened, and then opens the FIFO `done`.
// scheduled flood N  Stops its parent, sleeps N times, and lets the parent go on.
//
// At its end it prints how many switches the kernel has accounted to it and its children.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int times;

static long switches(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

// A very short sleep may be over before the thread has left the CPU, so this goes by the kernel's account.
static void *nap(void *unused) {
    long start = switches(RUSAGE_THREAD);
    while (switches(RUSAGE_THREAD) - start < times) usleep(1);
    return unused;
}

static void *nap_later(void *unused) {
    pthread_setname_np(pthread_self(), "napper");
    puts("ready");
    fflush(stdout);
    open("go", O_RDONLY);
    nap(NULL);
    open("done", O_WRONLY);
    pause();
    return unused;
}

static void move_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set)) exit(1);
}

static void order(const char *command) {
    char reply[8];
    if (write(open("ctl", O_WRONLY), command, strlen(command)) < 0) exit(1);
    if (read(open("ack", O_RDONLY), reply, sizeof reply) < 0) exit(1);
}

int main(int count, char **words) {
    const char *mode = words[1];
    pthread_t thread;
    times = atoi(words[count - 1]);
    if (!strcmp(mode, "naps")) {
        if (fork() == 0) {
            pthread_create(&thread, NULL, nap, NULL);
            nap(NULL);
            return pthread_join(thread, NULL);
        }
        wait(NULL);
    } else if (!strcmp(mode, "hops")) {
        for (int hop = 0; hop <= times; hop++) move_to(hop % 2);
    } else if (!strcmp(mode, "work")) {
        for (int cpu = 0; cpu < 2; cpu++) {
            move_to(cpu);
            for (volatile long sum = 0; sum < (1 + 2 * cpu) * 1000000L * times;) sum++;
        }
    } else if (!strcmp(mode, "asked")) {
        nap(NULL);
        order("enable\n");
        nap(NULL);
        order("disable\n");
        nap(NULL);
    } else if (!strcmp(mode, "later")) {
        pthread_create(&thread, NULL, nap_later, NULL);
        pause();
    } else if (!strcmp(mode, "flood")) {
        move_to(0);
        kill(getppid(), SIGSTOP);
        nap(NULL);
        kill(getppid(), SIGCONT);
    }
    printf("%ld\n", switches(RUSAGE_SELF) + switches(RUSAGE_CHILDREN));
}
