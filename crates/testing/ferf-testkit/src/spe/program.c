// Never run: generated recordings point at its instructions and its variables.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

long counters[8] __attribute__((aligned(64)));
long table[4096];
double matrix[256][256];

void *count(void *slot) {
    for (int round = 0; round < 1000000; round++)
        ((volatile long *)counters)[(long)slot] += table[round % 4096];
    return 0;
}

int compare(const void *one, const void *other) { return *(const long *)one - *(const long *)other; }

void transpose(void) {
    for (int row = 0; row < 256; row++)
        for (int column = 0; column < row; column++) {
            double kept = matrix[row][column];
            matrix[row][column] = matrix[column][row];
            matrix[column][row] = kept;
        }
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, count, (void *)1);
    count(0);
    qsort(table, 4096, sizeof *table, compare);
    transpose();
    printf("%ld %f\n", counters[0], matrix[1][2]);
    return pthread_join(thread, 0);
}
