// A template, an operator, and a frame that exists only in the debug information.
#include "common.h"

namespace solver {
template <class T> struct Grid {
    FRAME T relax(T value) { return spin(300 * MS), value; }
};

inline __attribute__((always_inline)) double folded(Grid<double> &grid) { return grid.relax(1) + 1; }

struct Step {
    FRAME double operator()() {
        Grid<double> grid;
        return folded(grid) + 1;
    }
};
} // namespace solver

int main() { return solver::Step{}() == 0; }
