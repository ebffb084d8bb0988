// known calls N    Calls getpgid N times, and so does a child.
// known control N  Calls it N times before, between and after `enable` and `disable` on the FIFO `ctl`.
// known pages N    Touches N new pages.
// known spin 0     Spins until it is killed.
// known jit 0      The same in generated code at 0x10000000, on x86-64.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void call(int times) {
    while (times--) syscall(SYS_getpgid, 0);
}

static void order(const char *command) {
    char reply[8];
    if (write(open("ctl", O_WRONLY), command, strlen(command)) < 0 || read(open("ack", O_RDONLY), reply, 8) < 0) exit(1);
}

volatile unsigned long turns;

__attribute__((noinline)) void spinning_leaf(void) {
    for (;;) turns++;
}

int main(int count, char **words) {
    int times = atoi(words[count - 1]);
    if (!strcmp(words[1], "spin")) spinning_leaf();
    if (!strcmp(words[1], "pages")) {
        // One at a time, so that no huge page can serve many.
        while (times--) *(volatile char *)mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
        return 0;
    }
    if (!strcmp(words[1], "jit")) {
        void *page = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        ((void (*)(void))memcpy(page, "\xeb\xfe", 2))();
    }
    if (!strcmp(words[1], "control")) {
        call(times), order("enable\n"), call(times), order("disable\n");
    } else if (fork()) {
        wait(NULL);
    }
    call(times);
}
