static volatile unsigned long divisor = 7;

static inline unsigned long stir(unsigned long state) {
    return (state + 12345) % 1000003 / divisor % (divisor + state % divisor);
}

int main(void) {
    unsigned long state = 1;
    for (long round = 0; round < 5000000; round++) {
        state = stir(stir(state)); // HOT
    }
    divisor = state;
    return 0;
}
