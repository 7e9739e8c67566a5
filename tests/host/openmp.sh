#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Other people's OpenMP programs give the same results under the preload, while the thread target
# keeps changing. `make test-full` adds a sample of libgomp's suite, and with WHOLE_SUITE all of it.
# seconds: 5
. tests/host/lib.sh
. tests/omp/mock/lib.sh

SAMPLE_EVERY=12
[[ ! -v WHOLE_SUITE ]] || SAMPLE_EVERY=1
# nproc would heed the variable.
cpus=$(nproc)
export OMP_NUM_THREADS=4

build() { build_mock && "${COMPILE[@]}" -shared -fPIC tests/omp/mock/log.c -o "$work/liblog.so"; }

# churned LOG [VARIABLE=VALUE...] COMMAND...: LOG gets the lines "opened" and "parked".
churned() {
	: >"$1"
	mocked LD_PRELOAD="$PRELOAD:$work/liblog.so:$work/libcorral_mock.so" MOCK_LOG="$1" MOCK_TARGET=1 MOCK_CHURN=5 "${@:2}"
}

# The tests of the suite that run on the host from one file, by their DejaGnu directives, and
# that need no header from GCC's own build.
host_tests() {
	local others='dg-(do "?(link|compile)|skip-if|additional-sources)'
	others+='|dg-(require-effective-target|do run \{ target( \{)?) offload_device'
	others+='|include "config.h"'
	# These fail without the preload too: pr104783 when Debian's GCC 14 builds it with -O2, and the
	# other two for root, whom RLIMIT_MEMLOCK does not bind.
	grep -LE "$others" "$1"/testsuite/libgomp.c{,-c++-common}/*.c | grep -vE '/(pr104783|alloc-pinned-[34])'
}

# Those that are meant for every target.
options_of() { sed -nE 's/.*dg-(additional-)?options "([^"]*)" *(\{ *target c *\} *)?\}.*/\2/p' "$1"; }
environment_of() { sed -nE 's/.*dg-set-target-env-var +([A-Z_0-9]+) +("([^"]*)"|([^" ]+)) +\}.*/\1=\3\4/p' "$1"; }

# Each test checks its own results, and aborts if they are wrong.
outcome_of() {
	local source=$1 program=$work/test.$BASHPID options environment status bare
	read -rd '' -a options <<<"$(options_of "$source")"
	mapfile -t environment < <(environment_of "$source")
	if ! gcc -O2 -fopenmp -w -I"$suite" "${options[@]}" "$source" -o "$program" -lm -latomic; then
		echo unbuilt
		return
	fi
	churned "$program.log" "${environment[@]}" "$program" >/dev/null
	status=$?
	if ((status)); then
		bounded env "${environment[@]}" "$program" >/dev/null
		bare=$?
		if ((status == bare)) && grep -q dg-shouldfail "$source"; then
			echo 'passed, with the error that it expects'
		else
			echo "ended with $status, and without the preload with $bare"
		fi
	elif [[ -s $program.log ]]; then
		echo "passed, $(sort "$program.log" | tail -n 1)"
	else
		echo 'passed, never opened'
	fi
} 2>/dev/null

libgomp_suite() {
	local source
	suite=$(tools/env/fetch libgomp_tests) && cd "$work" || return
	ulimit -c 0
	while read -r source; do
		(($(jobs -rp | wc -l) < cpus)) || wait -n
		echo "${source##*/}: $(outcome_of "$source" </dev/null)" >>endings &
	done < <(host_tests "$suite" | sort | sed -n "1~${SAMPLE_EVERY}p")
	wait
	! grep -v ': passed' endings && grep -q ': passed, parked' endings
}

prints_as_bare() { churned "$work/log" "$@" >"$work/churned" && cmp "$work"/{bare,churned}; }

# same_output EVENT COMMAND...: under the preload it prints the same, with a changing target and with a
# target of 1, at which the preload must log EVENT. That run is repeated, since on a loaded host a loop
# may be over before a second thread gets to it.
same_output() {
	"${@:2}" >"$work/bare" && [[ -s $work/bare ]] && prints_as_bare "${@:2}" || return
	for _ in {1..20}; do
		prints_as_bare MOCK_CHURN=1 "${@:2}" || return
		! grep -qx "$1" "$work/log" || return 0
	done
	! echo "the preload never logged '$1'"
}

blas_product() { churned "$work/log" omp-blas && is opened sort -u "$work/log"; }

par2_archive() {
	seq 400000 >"$work/numbers"
	# shellcheck disable=SC2016 # For the inner shell.
	same_output parked bash -c 'cd "$0" && rm -f ./*.par2 && par2 create -qq -r20 numbers && cat ./*.par2' "$work"
}

check "openmp: build" build
check "openmp: OpenBLAS, which needs its whole team" blas_product
check "openmp: FFTW, whose loops are static" same_output opened omp-fftw
check "openmp: ImageMagick, with parked threads" \
	same_output parked magick -size 256x2048 gradient: -fx 'u*u' -blur 0x2 ppm:-
check "openmp: par2, with parked threads" par2_archive
if is_full; then
	check "openmp: libgomp's suite passes under the preload" libgomp_suite
	cut -d ' ' -f 2- "$work/endings" | sort | uniq -c | sed 's/^ */# /'
fi
finish
