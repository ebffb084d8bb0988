// Stands in for a kernel, and for a module.
asm(".text\n.globl _text\n_text: nop");
static inline __attribute__((always_inline)) void relax(void) { asm volatile(".globl marker\n.hidden marker\nmarker: nop"); }
void schedule(void) { relax(); }
__attribute__((section(".init.text"))) void start_kernel(void) {}
