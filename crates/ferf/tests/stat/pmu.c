// Made-up PMUs, for LD_PRELOAD. Each hardware event is opened as the kernel's task clock, so that groups, inheritance,
// times and samples are real, and what is read from it is changed.
//
// PMU_EVENTS    `TYPE:CONFIG:CPU:RATE` for each event, with spaces between. It counts RATE for each nanosecond. If it
//               follows a thread, it counts only while that is on CPU, or with -1 anywhere. Other events do not exist.
// PMU_SHARE     The share of the time for which each group has counters (1). Below 1, each group runs during another
//               phase of the program, in which all rates are higher or lower.
// PMU_STEADY    If set, the program has no phases.
// PMU_COUNTERS  A group of more events than this can be opened, but never runs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FILES = 1024 };

// By descriptor. A rate of 0 marks any other file.
static struct {
    double rate;
    int leader;
    int group_size;
} events[MOST_FILES];

static double setting(const char *name, double otherwise) {
    const char *text = getenv(name);
    return text ? atof(text) : otherwise;
}

static int is_made_up(int file) {
    return file >= 0 && file < MOST_FILES && events[file].rate > 0;
}

// Returns the event's rate and sets its CPU, or returns 0.
static double look_up(const struct perf_event_attr *attr, int *cpu) {
    const char *rest = getenv("PMU_EVENTS");
    unsigned type;
    unsigned long long config;
    double rate;
    int length;
    while (sscanf(rest, "%u:%llx:%d:%lf%n", &type, &config, cpu, &rate, &length) == 4) {
        if (type == attr->type && config == attr->config) return rate;
        rest += length;
    }
    return 0;
}

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(list, long);
    va_end(list);
    struct perf_event_attr *attr = (void *)words[0];
    if (number != SYS_perf_event_open || attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
        return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

    int own_cpu, cpu = words[2], leader = words[3];
    double rate = look_up(attr, &own_cpu);
    if (rate == 0) {
        errno = ENOENT;
        return -1;
    }
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_TASK_CLOCK;
    attr->precise_ip = 0;
    long file = real(number, attr, words[1], cpu < 0 ? own_cpu : cpu, leader, words[4]);
    if (file < 0) return file;
    if (file >= MOST_FILES) abort();
    events[file].rate = rate;
    events[file].leader = leader < 0 ? file : leader;
    events[file].group_size = 0;
    events[events[file].leader].group_size++;
    return file;
}

ssize_t read(int file, void *buffer, size_t size) {
    ssize_t (*real)(int, void *, size_t) = dlsym(RTLD_NEXT, "read");
    ssize_t result = real(file, buffer, size);
    if (!is_made_up(file) || result != 3 * sizeof(uint64_t)) return result;

    struct { uint64_t value, enabled, running; } *count = buffer;
    int leader = events[file].leader;
    double share = setting("PMU_SHARE", 1);
    double phase = share < 1 && !getenv("PMU_STEADY") ? leader : 1;
    count->running *= events[leader].group_size > setting("PMU_COUNTERS", 8) ? 0 : share;
    count->value = count->running * events[file].rate * phase;
    return result;
}

int close(int file) {
    int (*real)(int) = dlsym(RTLD_NEXT, "close");
    if (is_made_up(file)) events[file].rate = 0;
    return real(file);
}
