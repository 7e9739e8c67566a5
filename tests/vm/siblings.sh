#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral_elastic on hyperthreads. The cores are 0-1 and 2-3.
# guest: --machine odd
# seconds: 1
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

test_the_sibling_of_a_busy_lender_is_lent_only_if_allowed() {
	modprobe corral_elastic
	spawn_attached service taskset -c 0 test-tasks spinners 1
	spawn job test-page follow >/dev/null
	eventually is 2-3 cpus_of "$job"
	put plugins/elastic/lend_siblings 1
	eventually is 1-3 cpus_of "$job"
}

run_tests
