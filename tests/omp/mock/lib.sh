# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs programs under the preload, over the mock of /dev/corral.

PRELOAD=$PWD/build/bin/libcorral_omp.so
COMPILE=(gcc -O2 -Wall -Werror -Irust/uapi)
unset "${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" CORRAL_{AID,SHRINK,ESTIMATOR}
export OMP_WAIT_POLICY=passive

# The loader only warns of a preload that is missing.
build_mock() {
	ls "$PRELOAD" >/dev/null && "${COMPILE[@]}" -shared -fPIC tests/omp/mock/device.c -o "${work:?}/libcorral_mock.so"
}

# mocked [VARIABLE=VALUE...] COMMAND...: a hang is among the faults that these tests look for.
mocked() { bounded env LD_PRELOAD="$PRELOAD:$work/libcorral_mock.so" "$@"; }
