// The tests know this file's line numbers.
volatile int sink;
namespace deep {
inline __attribute__((always_inline)) void leaf(int value) {
    asm volatile(".globl marker\n.hidden marker\nmarker: nop"); // 5
    sink = value;
}
struct Box {
    __attribute__((always_inline)) void middle(int value) {
        leaf(value + 1); // 10
        sink = 2;
    }
};
} // namespace deep
static __attribute__((noinline)) void outer(int value) {
    deep::Box().middle(value); // 16
}
int main(int count, char **) {
    outer(count);
    return 0;
}
