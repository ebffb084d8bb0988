// Has a name looked up for every byte of its code, the PLT included: it lays each address out as
// the return address of a frame, and spins.
#include <stdio.h>
#include <string.h>

extern char __executable_start[], etext[];
enum { BATCH = 100 };

int main(int count, char **arguments) {
    if (count > 1) printf("%p %zu %s", (void *)puts, strlen(arguments[1]), strchr(arguments[1], 1));
    for (char *next = __executable_start; next < etext;) {
        void *volatile frames[BATCH + 1][2];
        for (int i = 0; i < BATCH; i++) frames[i][0] = (void *)frames[i + 1], frames[i][1] = next++;
        frames[BATCH][0] = frames[BATCH][1] = NULL;
        long spins = 6000000;
        asm volatile("xchg %%rbp, %1\n1: dec %0\njnz 1b\nxchg %%rbp, %1" : "+c"(spins) : "d"(frames) : "memory");
    }
}
