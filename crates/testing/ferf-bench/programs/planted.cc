// Three functions of about equal cost. The first argument is the percentage of its usual work that `planted` does.
#include <cstdint>
#include <cstdlib>

namespace work {
template <int Shift> [[gnu::always_inline]] inline uint64_t stir(uint64_t state, long rounds) {
    for (long round = 0; round < rounds; round++)
        state = (state ^ state >> Shift) * 0x9e3779b97f4a7c15;
    return state;
}
[[gnu::noinline]] uint64_t first(uint64_t state) { return stir<27>(state, 100000); }
[[gnu::noinline]] uint64_t planted(uint64_t state, long percent) { return stir<29>(state, 1000 * percent); }
[[gnu::noinline]] uint64_t last(uint64_t state) { return stir<31>(state, 100000); }
} // namespace work

int main(int, char **arguments) {
    uint64_t state = 1;
    for (long turn = 0, percent = std::atol(arguments[1]); turn < 100; turn++)
        state = work::last(work::planted(work::first(state), percent));
    return state == 0;
}
