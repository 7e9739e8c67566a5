#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# tests/run itself, on made-up suites: a runner that lost a failure would pass every test.
# needs: nothing
# seconds: 5
# shellcheck disable=SC2317 # Helpers take functions by name.
# shellcheck disable=SC2016 # The quoted text is for the made-up suites.
. tests/host/lib.sh

# in_copy TEST: runs it in a checkout that has only the runner. Its guests are plain shells, which
# note their arguments in `boots`.
in_copy() {
	mkdir -p "$work/$1"/tests/{host,vm} && cp --parents tests/{run,pool.sh} tools/{env,kbuild,vm}/lib.sh "$work/$1" &&
		cd "$work/$1" || return
	printf 'guest guest-tools:\n\t@test ! -e broken\n' >Makefile
	cat >tools/vm/run <<-'END'
		#!/bin/bash
		echo "$*" >>boots
		for argument; do
			[[ $argument != *.sh ]] || bash "$argument" || exit
		done
	END
	chmod +x tools/vm/run && "$1"
}

# suite FOLDER/NAME LINE...
suite() { printf '%s\n' "${@:2}" >"tests/$1.sh"; }
passing() { suite "$1" "${@:2}" "echo 'ok - ${1#*/}: it holds'"; }

# ends STATUS SUMMARY [ARGUMENT...]: leaves the runner's output in `output`.
ends() {
	rm -f boots
	tests/run "${@:3}" >output 2>&1
	[[ $? == "$1" && $(tail -n 1 output) == "$2"* ]] || ! cat output
}

every_suite_is_found_and_counted() {
	passing host/new && passing vm/new && suite host/lib false &&
		suite host/mixed 'echo "ok - a # SKIP"; echo "not ok - b"; exit 1' &&
		ends 1 '2 passed, 1 failed, 1 skipped' && ends 0 '2 passed, 0 failed, 0 skipped' new
}

an_unknown_name_or_tag_is_refused() {
	passing vm/known && ends 2 "corral: there is no suite 'typo'; choose from: known" known typo &&
		passing vm/tagged '# tags: ful' && ends 2 "corral: tests/vm/tagged.sh: there is no tag 'ful'" &&
		[[ ! -e boots ]]
}

silence_and_a_bad_status_fail() {
	suite host/silent true && suite vm/silent true && passing vm/beside &&
		suite host/dying 'echo "ok - a"; exit 3' && ends 1 '2 passed, 3 failed'
}

a_failed_build_runs_no_test() { passing vm/any && touch broken && ends 1 '0 passed, 1 failed' && [[ ! -e boots ]]; }

# `timeout` leaves the suite's process group.
HANG='timeout 9999 sh -c "echo \$\$ >>hanging; exec sleep 9999"'

nothing_hangs() {
	local process
	while read -r process; do
		eventually has_ended "$process" || return
	done <hanging
}

a_hung_suite_fails_and_is_ended() {
	suite host/stuck '# needs: nothing' "$HANG" && touch hanging && ends 1 '0 passed, 1 failed' --silence 1 &&
		grep -x 'not ok - host: stuck hung' output && nothing_hangs
}

# ending_once STATUS [LINE...]: a guest that ends so at its first boot, and passes at any other.
ending_once() {
	passing vm/once "${@:2}" 'echo "# running: once: it holds"' "((\$(wc -l <boots) > 1)) || exit $1"
}

a_hung_guest_fails_and_is_not_retried() {
	ending_once 124 '# tags: parallel' && ends 1 '0 passed, 1 failed' && grep 'hung in once: it holds$' output
}

only_an_emulator_fault_on_parallel_cpus_is_retried_and_only_once() {
	ending_once 121 '# tags: parallel' && ends 0 '1 passed, 0 failed' && grep '^# started once more' output &&
		ending_once 121 && ends 1 '0 passed, 1 failed' &&
		suite vm/once '# tags: parallel' 'exit 121' && ends 1 '0 passed, 1 failed' && is 2 grep -c . boots
}

the_full_run_adds_slow_suites_and_parallel_cpus() {
	passing vm/slow '# tags: full' && passing vm/racy '# tags: races' &&
		suite host/sized 'echo "ok - small"; [[ ! -v TEST_FULL ]] || echo "ok - large"' &&
		ends 0 '2 passed, 0 failed, 0 skipped' && grep -e '--lockstep.*rcu_expedited=1.*run-all tests/vm/racy' boots &&
		ends 0 '1 passed' slow && ends 0 '5 passed' --full &&
		grep -v -e --lockstep -e rcu_expedited boots | grep 'run-all --full tests/vm/racy.sh$'
}

boots_are_shared_and_the_longest_starts_first() {
	passing vm/a '# seconds: 60' && passing vm/b '# seconds: 60' && passing vm/c '# seconds: 140' &&
		passing vm/d '# tags: normal-rcu' && passing vm/e '# guest: --machine quad' '# seconds: 130' &&
		ends 0 '5 passed' --jobs 1 && is $'c\ne\na b\nd' sed -E 's/.*run-all //; s/tests.vm.(.).sh/\1/g' boots
}

# Each suite waits for the other between its two lines.
jobs_run_together_and_print_apart() {
	suite host/a 'echo "ok - a"; touch a; until [[ -e b ]]; do sleep 0.05; done; echo "ok - a"' &&
		suite host/b 'echo "ok - b"; touch b; until [[ -e a ]]; do sleep 0.05; done; echo "ok - b"' &&
		ends 0 '4 passed' --jobs 2 && is $'a\na\nb\nb' sed -n 's/^ok - //p' output
}

an_interrupt_ends_the_jobs() {
	local runner
	suite host/a "$HANG" && suite vm/b 'echo "ok - b: held back"' "$HANG" || return
	env --default-signal tests/run --jobs 2 >output &
	runner=$!
	eventually is 2 grep -c . hanging && kill -INT "$runner" || return
	wait "$runner"
	is 130 echo $? && grep 'held back' output && nothing_hangs
}

for name in every_suite_is_found_and_counted an_unknown_name_or_tag_is_refused silence_and_a_bad_status_fail \
	a_failed_build_runs_no_test a_hung_suite_fails_and_is_ended a_hung_guest_fails_and_is_not_retried \
	only_an_emulator_fault_on_parallel_cpus_is_retried_and_only_once the_full_run_adds_slow_suites_and_parallel_cpus \
	boots_are_shared_and_the_longest_starts_first jobs_run_together_and_print_apart an_interrupt_ends_the_jobs; do
	check "runner: $name" in_copy "$name"
done
finish
