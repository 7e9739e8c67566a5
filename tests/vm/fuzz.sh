#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Seeded bad input for sysfs, the page and the ioctls. FUZZ_SEED and FUZZ_TIMES make other and
# longer runs.
# guest: --machine quad
# tags: races
# seconds: 15
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

fuzz() { test-fuzz $((${FUZZ_SEED:-1} + ${3:-0})) $(($2 * ${FUZZ_TIMES:-1})) "$1" alone; }

test_every_plugin_survives_pages_ioctls_and_settings() {
	local plugin plugins round=0 split
	mapfile -t plugins < <(shipped_plugins)
	start_testbed big=2 counters=9
	modprobe -a "${plugins[@]/#/corral_}"
	note failed_decisions
	for plugin in "${plugins[@]}"; do
		put "plugins/$plugin/period_ms" 10
		put plugin "$plugin"
		fuzz page 50 $((round++))
		await_decision "$plugin"
		is "$plugin" get plugin
	done
	put plugin 'elastic lfoc'
	for split in scaf deq drep deadline; do
		put plugins/elastic/split "$split"
		fuzz page 50 $((round++))
	done
	fuzz ioctl 500
	is_unchanged failed_decisions
	fuzz sysfs 200
	put plugin none
	eventually is 0 get managed
	is '' get rules
	eventually is 1 shown pristine
}

run_tests
