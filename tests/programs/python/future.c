// What a later Python exports.
const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096];
void PyEval_EvalFrameEx(void) {}
void _PyEval_EvalFrameDefault(void) {
    for (volatile long count = 0; count < 100000000; count++) {
    }
}

int main(void) { _PyEval_EvalFrameDefault(); }
