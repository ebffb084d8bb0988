// Demangles standard input with the C++ library that it is linked to.
#include <stdio.h>
#include <stdlib.h>

char *__cxa_demangle(const char *, char *, size_t *, int *);

int main(void) {
    char *line = NULL;
    size_t capacity;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        line[length - 1] = 0;
        char *name = __cxa_demangle(line, NULL, NULL, NULL);
        puts(name ? name : line);
        free(name);
    }
}
