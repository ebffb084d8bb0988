// Calls other objects' functions and an indirect one, so that the linker makes a stub for each.
int first(void), second(void), third(void);

static int chosen(void) { return 1; }
static void *choose(void) { return chosen; }
__attribute__((visibility("hidden"), ifunc("choose"))) int indirect(void);

// A function whose address is taken too may get its stub in .plt.got.
void *volatile taken;
int run(void) {
    taken = third;
    return first() + second() + third() + indirect();
}
