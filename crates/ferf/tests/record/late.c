// Writes the file `ready`, waits for the file `go`, and then spins in `work` for 400 ms of CPU time.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void work(clock_t end) {
    while (clock() < end)
        for (volatile int i = 0; i < 200000; i++) {}
}

int main(void) {
    alarm(300);
    fclose(fopen("ready", "w"));
    while (access("go", F_OK))
        usleep(20000);
    work(clock() + CLOCKS_PER_SEC * 2 / 5);
    return 0;
}
