// Spins for argv[2] milliseconds of CPU time beneath argv[1] frames of a kilobyte each.
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) static long bottom(long milliseconds) {
    volatile long sink = 0;
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 200000; i++)
            sink += i;
    return sink;
}

__attribute__((noinline)) static long descend(int depth, long milliseconds) {
    volatile char frame[1000];
    frame[depth] = 1;
    return (depth > 1 ? descend(depth - 1, milliseconds) : bottom(milliseconds)) + frame[depth];
}

int main(int argc, char **argv) {
    return argc < 3 || descend(atoi(argv[1]), atol(argv[2])) == 1;
}
