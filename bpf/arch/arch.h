// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Everything that knows registers and instructions. An architecture is a header that provides the same names.
#pragma once
#include "arch/x86_64.h"
#include "arch/x86_64_hotspot.h"
