#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl doctor`, and its self-test over the testbed.
# guest: --machine quad
# seconds: 7
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

# The exit status, the kind of evidence, and the outcome of each check.
selftest() {
	local status=0
	corralctl doctor --selftest --json >/tmp/doctor.json || status=$?
	jq -r --arg status $status '.selftest | (.checks[].detail | stderr | empty),
		([$status, .evidence, .checks[].status] | join(" "))' /tmp/doctor.json
}

test_it_needs_neither_root_nor_the_module_and_skips_what_is_missing() {
	rmmod corral
	[[ $(as_nobody corralctl doctor) == *'Corral is not loaded'*'sudo corralctl use elastic' ]]
	is '0 measured skipped skipped skipped ok' selftest
	[[ ! -d $SYS ]]
}

test_sound_hardware_passes_and_everything_is_put_back() {
	start_testbed big=2 counters=9
	modprobe corral_elastic
	is '0 modelled ok ok ok ok' selftest
	is hsp jq -r .recommended.plugin /tmp/doctor.json
	is elastic get plugin
	is elastic ls $SYS/plugins
	is 1 shown pristine
}

slow_test_each_check_can_fail() {
	# A clock that no processor has, masks that always grow to all ways, and the wrong big cores.
	start_testbed big=2 counters=9 mhz=100 shareable=15 widen=1
	put big_cpus 2-3
	is '1 modelled failed failed failed ok' selftest
	is 3 grep -cE 'implausible|times as fast' <(jq '.selftest.checks[].detail' /tmp/doctor.json)
	is 2-3 get big_cpus
}

test_an_interruption_puts_everything_back() {
	start_testbed
	modprobe corral_elastic
	# Ctrl-C comes as the first check loads its plugin. With one type of core, it has declared two.
	mkdir -p /tmp/interrupting
	printf '%s\n' '#!/bin/sh' "/sbin/modprobe \"\$@\" && kill -INT \$PPID" >/tmp/interrupting/modprobe
	chmod +x /tmp/interrupting/modprobe
	PATH=/tmp/interrupting:$PATH complains interrupted corralctl doctor --selftest
	is elastic get plugin
	is elastic ls $SYS/plugins
	is 0-3 get big_cpus
}

run_tests
