// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The programs of the bpf engine. After a change here or in a header, run `cargo xtask bpf`.
#include "programs/plaintext.h"
#include "programs/probes.h"
#include "programs/readying.h"
#include "programs/sockets.h"
#include "programs/tasks.h"
#include "programs/ticks.h"
#include "programs/waits.h"

char licence[] SECTION("license") = "Dual MIT/GPL";
