// main > outer > middle (inlined) > leaf, with templates and lambdas below.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

asm(".pushsection .text.unlikely, \"ax\"\n.skip 0x10000\n.popsection");
extern const char padding[0x10000] = {1};
volatile long sink;

namespace work {
template <class T> __attribute__((noinline)) void leaf(std::vector<T> values) {
    std::sort(values.begin(), values.end(), [](const T &a, const T &b) { return a % 7 < b % 7; });
    std::map<std::string, T> names;
    for (T value : values) names[std::to_string(value % 9)] += value;
    sink = names.size();
}

struct Runner {
    std::vector<long> values;
    __attribute__((always_inline)) void middle() const {
        leaf(values);
        sink = 1;
    }
    __attribute__((noinline)) void outer() {
        for (long i = 0; i < 1000; i++) values.push_back(i * 7919), middle();
    }
};
} // namespace work

int main() {
    work::Runner().outer();
    return sink == 0;
}
