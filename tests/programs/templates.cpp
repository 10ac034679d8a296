// Templates whose symbols hold type traits, concepts and constraints.
#include "common.h"
#include <concepts>
#include <utility>

struct Slow {
    Slow() = default;
    Slow(Slow &&) = default;
    void operator=(Slow &&) { spin(50 * MS); }
};

template <std::integral T>
    requires(sizeof(T) > 1)
T twice(T value) {
    Slow left, right;
    std::swap(left, right);
    return 2 * value;
}

int main() { return twice(0); }
