// family COUNT [exec]: so many children, which all wake at once, three times. With `exec`, each runs the program anew.
#include "common.h"

enum { ROUNDS = 3 };

FRAME static void await_round(int gate) {
    char byte = 0;
    MUST(write(STDOUT_FILENO, &byte, 1) == 1 && read(gate, &byte, 1) == 0);
}

FRAME static void be_child(int first_gate) {
    for (int round = 0; round < ROUNDS; round++)
        await_round(first_gate + 2 * round);
    _exit(0);
}

int main(int argc, char **argv) {
    if (MODE("child"))
        be_child(atoi(argv[2]));
    int count = atoi(argv[1]), gates[ROUNDS][2], reports[2];
    char byte, first[16];
    MUST(!pipe(reports));
    for (int round = 0; round < ROUNDS; round++)
        MUST(!pipe(gates[round]) && gates[round][0] == gates[0][0] + 2 * round);
    sprintf(first, "%d", gates[0][0]);
    for (int number = 0; number < count; number++) {
        if (!fork()) {
            for (int round = 0; round < ROUNDS; round++)
                close(gates[round][1]);
            dup2(reports[1], STDOUT_FILENO);
            argc > 2 ? (void)execl(argv[0], argv[0], "child", first, NULL) : be_child(gates[0][0]);
        }
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int number = 0; number < count; number++)
            MUST(read(reports[0], &byte, 1) == 1);
        nap(100 * MS);
        close(gates[round][1]);
    }
    while (wait(NULL) > 0)
        ;
}
