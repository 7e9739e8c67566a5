#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# AID in compiled loops on the real libgomp, over a mock of /dev/corral.
. tests/host/lib.sh

PRELOAD=$PWD/build/bin/libcorral_omp.so
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset "${!OMP_@}" "${!GOMP_@}" CORRAL_AID
export OMP_CANCELLATION=true OMP_WAIT_POLICY=passive

build() {
	local compile=(gcc -O2 -Wall -Werror -Irust/uapi)
	make -s guest-tools &&
		"${compile[@]}" -shared -fPIC tests/omp/mock/device.c -o "$work/device.so" &&
		"${compile[@]}" -fopenmp tests/omp/mock/shares.c "$work/device.so" -o "$work/shares"
}

# with SETTING COMMAND...: a hang is among the faults that these tests look for.
with() { timeout 300 env CORRAL_AID="$1" LD_PRELOAD="$PRELOAD:$work/device.so" "${@:2}"; }

prints() { diff <(echo "$1") <("${@:2}" 2>&1); }

under_chaos() {
	local seed
	for seed in 1 2 3; do
		MOCK_SEED=$seed with "$1" omp-aid 1 2 3 8 70 || return
	done
	MOCK_SEED=4 with "$1" omp-loops
}

check "omp: build" build
for setting in static hybrid dynamic guided static,3; do
	check "omp: AID-$setting keeps the standard's promises" under_chaos "$setting"
done
check "omp: awkward programs survive AID" with dynamic MOCK_SEED=5 omp-edges
check "omp: AID-static gives 40, 40, 20, 20" \
	prints $'1 40 18\n0 40 18\n0 20 9\n0 20 10' with static "$work/shares"
check "omp: AID takes the place of OMP_SCHEDULE" \
	prints AID with guided OMP_SCHEDULE=static omp-aid chunks
check "omp: no AID unless asked" prints libgomp with '' omp-aid chunks
check "omp: a bad setting gets one message" prints \
	'libcorral_omp.so: ignoring CORRAL_AID="fast\u{1b}": the method must be static, hybrid, dynamic or guided
libgomp' with $'fast\e' omp-aid chunks
if [[ -e /dev/corral ]]; then
	echo "ok - omp: without the module # SKIP this machine has it loaded"
else
	for setting in static fast; do
		check "omp: without the module CORRAL_AID=$setting does nothing" \
			prints libgomp env CORRAL_AID="$setting" LD_PRELOAD="$PRELOAD" omp-aid chunks
	done
fi
finish
