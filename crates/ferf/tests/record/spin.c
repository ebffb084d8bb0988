// Uses as many milliseconds of CPU time as its argument says, in `leaf`. With a second argument it
// runs from anonymous memory instead, as a JIT compiler's code does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void leaf(void) {
    for (int i = 0; i < 200000; i++)
        sink += i;
}

static void (*compile(void))(void) {
    // mov $200000, %ecx; 1: dec %ecx; jnz 1b; ret
    static const char code[] = "\xb9\x40\x0d\x03\x00\xff\xc9\x75\xfc\xc3";
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // A JVM writes its map long after it has mapped the code.
    usleep(300000);
    char name[64];
    sprintf(name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    fprintf(map, "%lx %zx compiled_loop\n", (unsigned long)page, sizeof code);
    fclose(map);
    return (void (*)(void))memcpy(page, code, sizeof code);
}

int main(int argc, char **argv) {
    void (*work)(void) = argc > 2 ? compile() : leaf;
    struct timespec now;
    while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000)) {
        work();
        // Some time in the vdso.
        for (int i = 0; i < 500; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
    }
    return 0;
}
