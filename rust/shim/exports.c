// SPDX-License-Identifier: GPL-2.0
/* Exports every Rust symbol of corral.ko, so that plugins built elsewhere link. */

#include <linux/export.h>

#include "exports_generated.h"
