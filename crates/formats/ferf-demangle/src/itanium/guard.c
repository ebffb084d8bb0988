// Runs the toolchain's C++ demangler under limits on its output and its time.
//
// The demangler cannot be told to stop, and a few hundred bytes of back references can keep it busy for years, with
// or without output. So it is left by a jump, which Rust cannot do. That is safe because this entry point, unlike
// __cxa_demangle around it, keeps all its state on the stack: it allocates nothing and takes no lock.

#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Returns 0 on success. It hands the name to `take` in pieces.
int __gcclibcxx_demangle_callback(const char *symbol, void (*take)(const char *, size_t, void *), void *context);

// Before 2.41, glibc has no public name for this member.
#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

// Where to jump to give up, while this thread is in the demangler.
static _Thread_local sigjmp_buf *volatile way_out;

// Setting a timer for each name cost more than demangling it. So the timer is left to run out, and set again only then.
static _Thread_local volatile sig_atomic_t is_timer_set;
// Whether the name in hand was already in hand when the timer was set, and so has had all of its time.
static _Thread_local volatile sig_atomic_t had_whole_time;

enum { GIVE_UP = 1, TRY_AGAIN };

static void time_out(int signal) {
    (void)signal;
    is_timer_set = false;
    if (way_out) siglongjmp(*way_out, had_whole_time ? GIVE_UP : TRY_AGAIN);
}

static void install_handler(void) {
    // A jump out of the handler would otherwise leave the signal blocked.
    struct sigaction action = {.sa_handler = time_out, .sa_flags = SA_NODEFER | SA_RESTART};
    sigaction(SIGVTALRM, &action, NULL);
}

// Makes a timer of the calling thread's CPU time, for that thread's calls of ferf_demangle.
bool ferf_create_timer(timer_t *timer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event.sigev_notify_thread_id = syscall(SYS_gettid);
    return timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) == 0;
}

void ferf_delete_timer(timer_t timer) { timer_delete(timer); }

struct output {
    char *bytes;
    size_t length, capacity;
};

static void append(const char *piece, size_t length, void *context) {
    struct output *output = context;
    if (length > output->capacity - output->length) siglongjmp(*way_out, GIVE_UP);
    memcpy(output->bytes + output->length, piece, length);
    output->length += length;
}

// Writes the name to `bytes` and returns its length. Returns 0 if the symbol is malformed, or needs more than
// `capacity` bytes or `nanoseconds` (under a second) of CPU time. `timer` may be null.
size_t ferf_demangle(const char *symbol, char *bytes, size_t capacity, const timer_t *timer, long nanoseconds) {
    volatile size_t length = 0;
    sigjmp_buf start;
    if (sigsetjmp(start, 0) != GIVE_UP) {
        struct output output = {bytes, 0, capacity};
        had_whole_time = false;
        way_out = &start;
        if (timer && !is_timer_set) {
            struct itimerspec time = {.it_value.tv_nsec = nanoseconds};
            is_timer_set = had_whole_time = true;
            timer_settime(*timer, 0, &time, NULL);
        }
        if (__gcclibcxx_demangle_callback(symbol, append, &output) == 0) length = output.length;
    }
    way_out = NULL;
    return length;
}
