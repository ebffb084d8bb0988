// Runs until SIGINT or SIGTERM, and then takes its time to clean up. It writes the file `ready` when it has begun, and in
// the end the file `saved`, with how often it has had each signal.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t interrupts, terminations;

static void count(int signal) {
    if (signal == SIGINT)
        interrupts++;
    else
        terminations++;
}

int main(void) {
    signal(SIGINT, count);
    signal(SIGTERM, count);
    alarm(300);
    for (volatile int i = 0; i < 30000000; i++) {}
    // Long enough for any recorder to be past its start.
    usleep(200000);
    fclose(fopen("ready", "w"));
    while (interrupts + terminations == 0)
        usleep(1000);
    for (int i = 0; i < 120; i++)
        usleep(10000);
    FILE *saved = fopen("saved", "w");
    fprintf(saved, "%d SIGINT, %d SIGTERM", interrupts, terminations);
    return fclose(saved);
}
