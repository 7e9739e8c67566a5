#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Other people's OpenMP programs give the same results under the preload, while the thread target
# keeps changing. usage: openmp.sh [all]; without that, only a sample of libgomp's suite runs.
. tests/host/lib.sh
. tests/omp/mock/lib.sh

SAMPLE_EVERY=12
[[ ${1:-} != all ]] || SAMPLE_EVERY=1
export OMP_NUM_THREADS=4

churned() { mocked MOCK_TARGET=1 MOCK_CHURN=5 "$@"; }

# The tests of the suite that run on the host from one file, by their DejaGnu directives.
host_tests() {
	local others='dg-(do "?(link|compile)|skip-if|additional-sources)'
	others+='|dg-(require-effective-target|do run \{ target( \{)?) offload_device'
	grep -LE "$others" "$1"/testsuite/libgomp.c{,-c++-common}/*.c
}

# Those that are meant for every target.
options_of() { sed -nE 's/.*dg-(additional-)?options "([^"]*)" *(\{ *target c *\} *)?\}.*/\2/p' "$1"; }
environment_of() { sed -nE 's/.*dg-set-target-env-var +([A-Z_0-9]+) +"?([^"]*[^" ])"? +\}.*/\1=\2/p' "$1"; }

# Each test checks its own results, and aborts if they are wrong.
same_ending() {
	local source=$1 program=$work/test.$BASHPID options environment bare
	read -rd '' -a options <<<"$(options_of "$source")"
	mapfile -t environment < <(environment_of "$source")
	if ! gcc -O2 -fopenmp -w -I"$suite" "${options[@]}" "$source" -o "$program" -lm -latomic; then
		echo "unbuilt ${source##*/}"
		return
	fi
	timeout 200 env "${environment[@]}" "$program" &>/dev/null
	bare=$?
	churned "${environment[@]}" "$program" &>/dev/null
	case $bare:$? in
	0:0) echo "passed ${source##*/}" ;;
	124:*) echo "slow ${source##*/}" ;;
	"$bare:$bare") echo "failed_both ${source##*/}" ;;
	*) echo "different ${source##*/}" ;;
	esac
} 2>/dev/null

libgomp_suite() {
	local source
	suite=$(tools/env/libgomp-tests) && cd "$work" || return
	ulimit -c 0
	while read -r source; do
		(($(jobs -rp | wc -l) < $(nproc))) || wait -n
		same_ending "$source" </dev/null >>endings &
	done < <(host_tests "$suite" | sort | sed -n "1~${SAMPLE_EVERY}p")
	wait
	# Were most of them not to build, this would show nothing.
	! grep ^different endings && (($(grep -c ^passed endings) * 10 >= $(wc -l <endings) * 9))
}

# same_output COMMAND...
same_output() {
	"$@" >"$work/bare" && churned "$@" >"$work/churned" && [[ -s $work/bare ]] &&
		cmp "$work"/{bare,churned}
}

par2_archive() {
	seq 400000 >"$work/numbers"
	# shellcheck disable=SC2016 # For the inner shell.
	same_output bash -c 'cd "$0" && rm -f ./*.par2 && par2 create -qq -r20 numbers && cat ./*.par2' "$work"
}

check "openmp: build" build_mock
check "openmp: libgomp's suite ends as it does without the preload" libgomp_suite
sort "$work/endings" | awk '{ count[$1]++ } $1 != "passed" { names[$1] = names[$1] " " $2 }
	END { for (kind in count) print "# " count[kind] " " kind names[kind] }'
check "openmp: OpenBLAS" churned omp-blas
check "openmp: FFTW" same_output omp-fftw
check "openmp: ImageMagick" same_output magick -size 256x2048 gradient: -fx 'u*u' -blur 0x2 ppm:-
check "openmp: par2" par2_archive
finish
