# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The runner's own exit statuses, chosen to stay clear of a script's.
# shellcheck source=tools/env/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../env/lib.sh"

# shellcheck disable=SC2034 # Each user of this file needs only some of them.
readonly EMULATOR_FAULT=121 NO_REAL_CORES=122 KERNEL_FAULT=123 TIMED_OUT=124 RUNNER_FAILED=125

# die_with_status STATUS MESSAGE...
die_with_status() {
	say "${@:2}"
	exit "$1"
}
