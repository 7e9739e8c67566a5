#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The preload over the real libgomp and libomp, and a mock of /dev/corral.
# seconds: 20
. tests/host/lib.sh
. tests/omp/mock/lib.sh

export OMP_CANCELLATION=true
# By default libomp lets a thread get only 7 loops ahead.
export KMP_DISP_NUM_BUFFERS=64
# libomp's usual lock spins, and a parked thread that holds one goes on only after ten seconds of that.
is_full || export KMP_LOCK_KIND=futex

build() {
	build_mock && "${COMPILE[@]}" -fopenmp tests/omp/mock/shares.c "$work/libcorral_mock.so" -o "$work/shares" &&
		"${COMPILE[@]}" -fopenmp tests/omp/mock/claims.c "$work/libcorral_mock.so" -o "$work/claims" &&
		"${COMPILE[@]}" -fopenmp -shared -fPIC -DLIBRARY tests/omp/shrink.c -o "$work/private.so"
}

# with SETTING COMMAND...
with() { mocked CORRAL_AID="$1" "${@:2}"; }
shrinking() { mocked CORRAL_SHRINK=1 MOCK_TARGET=2 OMP_NUM_THREADS=4 "$@"; }

prints() { diff <(echo "$1") <("${@:2}" 2>&1); }

under_chaos() {
	local seed
	for seed in 1 2 3; do
		MOCK_SEED=$seed with "$1" omp-aid 1 2 3 8 70 || return
	done
	MOCK_SEED=4 with "$1" omp-loops && MOCK_SEED=5 with "$1" llvm-aid 1 2 3 8
}

# sizes PROGRAM: each case prints the size of a team, before and after what it is named for.
sizes() {
	prints '4 4' shrinking CORRAL_SHRINK=0 "$1" nothing &&
		prints '2 2' shrinking "$1" nothing &&
		prints '2 2' shrinking "$1" clause &&
		prints '2 2' shrinking "$1" features &&
		prints '2 4' shrinking "$1" get_max_threads &&
		prints '2 4' shrinking "$1" set_dynamic_0 &&
		prints '2 3' shrinking "$1" set_num_threads &&
		prints '2 3' shrinking "$1" set_through_dlsym
}

# reliant COMPILER OPTION...
reliant() {
	local case
	for case in one_slot_per_thread slots_through_a_pointer share_found_in_the_region combined_sections inner_sections; do
		"$@" -O2 -fopenmp -DCASE="$case" tests/omp/mock/reliant.c -o "$work/reliant" &&
			shrinking "$work/reliant" || ! echo "$case failed" || return
	done
}

claims() { mocked "${@:2}" "$work/claims" "$1"; }

# entry_points NM_OPTION FILE...
entry_points() { nm -D "$@" | grep -o 'GOMP_[a-z0-9_]*' | sort -u; }

every_entry_point_is_called() {
	local defined
	defined=$(entry_points --defined-only "$PRELOAD") && [[ $defined == *GOMP_parallel* ]] &&
		is '' comm -23 <(echo "$defined") <(entry_points --undefined-only build/bin/omp-{loops,edges})
}

check "omp: build" build
check "omp: the test programs call every entry point of libgomp that the preload has" every_entry_point_is_called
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
check "omp: teams shrink only where that is safe" sizes omp-shrink
check "omp: nor once there is threadprivate data" prints '2 4' shrinking omp-shrink "$work/private.so"
check "omp: nor with OMP_DYNAMIC=false" prints \
	$'libcorral_omp.so: ignoring CORRAL_SHRINK="1": OMP_DYNAMIC is false\n4 4' \
	shrinking OMP_DYNAMIC=false omp-shrink nothing
for compiler in gcc 'gcc -Wl,-z,now' clang 'clang -fno-pic -no-pie'; do
	# shellcheck disable=SC2086 # It has options.
	check "omp: teams that are relied on stay whole, with $compiler" reliant $compiler
done
check "omp: one long region is not malleable" claims region CORRAL_SHRINK=1 MOCK_TARGET=2 OMP_NUM_THREADS=4
check "omp: nor is a loop while its chunks are too long" claims chunks
if (($(nproc) > 1)); then
	check "omp: nor is a team that the library binds" claims places MOCK_TARGET=1 OMP_PROC_BIND=true
	check "omp: nor one that pins its threads" claims pinned
else
	echo "ok - omp: bound teams # SKIP there is only one CPU"
fi
check "omp: libomp's teams shrink too" sizes llvm-shrink
check "omp: libomp's dynamic loops do not park if they can be cancelled" \
	mocked MOCK_TARGET=1 llvm-phases unparked
check "omp: no AID over libomp unless asked" prints libomp with '' llvm-aid chunks
check "omp: awkward programs survive AID over libomp" with dynamic MOCK_SEED=5 llvm-edges
unset OMP_CANCELLATION
check "omp: libomp's loops park" mocked MOCK_TARGET=1 llvm-loops parked
check "omp: libomp's loops do not park without a target" mocked llvm-loops unparked
check "omp: awkward programs survive parking over libomp" mocked MOCK_TARGET=1 llvm-edges parked
if [[ -e /dev/corral ]]; then
	echo "ok - omp: without the module # SKIP this machine has it loaded"
else
	for setting in static fast; do
		check "omp: without the module CORRAL_AID=$setting does nothing" \
			prints libgomp env CORRAL_AID="$setting" LD_PRELOAD="$PRELOAD" omp-aid chunks
	done
fi
finish
