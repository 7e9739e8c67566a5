#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A machine with an isolated CPU, and one that comes online late.
# guest: --machine quad --append isolcpus=1 --append maxcpus=3
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

test_isolated_and_late_cpus() {
	set_online 3 0
	is 0,2 get cpus
	refused cpus 3 'Invalid argument' 'none of these CPUs is online'
	spawn_attached sleeper taskset -c 0-3 sleep 1000
	modprobe corral_partition
	eventually is 0,2 cpus_of "$sleeper"
	set_online 3 1
	is 0,2-3 get groups/0/cpus
	put cpus 0-1
	eventually is 0-1 cpus_of "$sleeper"
}

run_tests
