#include <cstdint>
#include <numeric>

int main(int count, char **) {
    volatile std::uint64_t sum = count;
    for (std::uint64_t round = 1; round < 2000000; round++) {
        sum = std::gcd(sum + round * 7919, round) + sum; // HOT
    }
}
