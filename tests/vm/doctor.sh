#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl doctor`, and its self-test over the testbed.
# guest: --machine quad
# seconds: 7
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/doctor/lib.sh

test_it_needs_neither_root_nor_the_module_and_skips_what_is_missing() {
	rmmod corral
	[[ $(as_nobody corralctl doctor) == *'Corral is not loaded'*'sudo corralctl use elastic' ]]
	is '0 measured own_affinity:ok' selftest
	[[ ! -d $SYS ]]
}

test_sound_hardware_passes_and_everything_is_put_back() {
	start_testbed big=2 counters=9 hfi=3
	modprobe corral_elastic
	is '0 modelled counters:ok cache_mask:ok big_cores:ok own_affinity:ok thread_director:ok' selftest
	is hsp jq -r .recommended.plugin /tmp/doctor.json
	is elastic get plugin
	is elastic ls $SYS/plugins
	is 1 shown pristine
}

slow_test_each_check_can_fail() {
	# A clock that no processor has, masks that always grow to all ways, the wrong big cores, and
	# a table that does not start.
	start_testbed big=2 counters=9 mhz=100 shareable=15 widen=1 hfi=1
	put big_cpus 2-3
	is '1 modelled counters:failed cache_mask:failed big_cores:failed own_affinity:ok thread_director:failed' \
		selftest
	is 4 grep -cE 'expected from|times as fast' <(jq '.selftest.checks[].detail' /tmp/doctor.json)
	is 2-3 get big_cpus
}

test_an_interruption_puts_everything_back() {
	start_testbed
	modprobe corral_elastic
	# Ctrl-C comes as the first check loads its plugin. With one type of core, it has declared two.
	mkdir -p /tmp/interrupting
	printf '%s\n' '#!/bin/sh' "/sbin/modprobe \"\$@\" && kill -INT \$PPID" >/tmp/interrupting/modprobe
	chmod +x /tmp/interrupting/modprobe
	PATH=/tmp/interrupting:$PATH complains interrupted corralctl doctor --selftest -o /tmp/none.json
	[[ ! -e /tmp/none.json ]]
	is elastic get plugin
	is elastic ls $SYS/plugins
	is 0-3 get big_cpus
}

run_tests
