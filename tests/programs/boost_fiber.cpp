// Spins in a fiber of Boost.Context.
#include "common.h"
#include <boost/context/fiber.hpp>

extern "C" FRAME void leaf() { spin(600 * MS); }

int main() {
    boost::context::fiber([](boost::context::fiber &&caller) { return leaf(), std::move(caller); }).resume();
}
