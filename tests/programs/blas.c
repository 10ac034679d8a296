// Multiplies matrices with OpenBLAS, whose kernels are thousands of instructions without CFI.
#include "common.h"

enum { SIZE = 300, ROW_MAJOR = 101, AS_IS = 111 };
void cblas_dgemm(int, int, int, int, int, int, double, double *, int, double *, int, double, double *, int);
static double a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];

FRAME void multiply(void) { cblas_dgemm(ROW_MAJOR, AS_IS, AS_IS, SIZE, SIZE, SIZE, 1, a, SIZE, b, SIZE, 0, c, SIZE); }

int main(void) {
    while (cpu_time() < 1500 * MS)
        multiply();
}
