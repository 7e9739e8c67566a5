#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The files under /sys/kernel/corral, and bad writes to them.
# guest: --machine quad
# seconds: 15
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

settings() { (cd "$SYS" && grep -r . plugin scope rules self_attach cpus group_by big_cpus plugins/*/*_{ms,threads,groups}); }

test_defaults() {
	# Not those that were written back after the last test.
	rmmod corral
	modprobe corral
	is none get plugin
	is idle get state
	is attached get scope
	is 0 get self_attach
	is 0 get user_limits
	is 5000 get watchdog_ms
	is 0-3 get cpus
	is 0-3 get big_cpus
	is auto get group_by
	is native get features/cache_topology
	[[ $(get features/core_types) == 'unavailable: '* ]]
}

test_blanks_around_a_value_are_fine() {
	printf all >"$SYS/scope"
	is all get scope
	printf ' \tattached \r\n' >"$SYS/scope"
	is attached get scope
}

test_bad_writes_get_an_errno_a_reason_and_no_change() {
	modprobe corral_elastic
	modprobe corral_partition
	local before dead invalid='Invalid argument' range='out of range'
	before=$(settings)
	dead=$(bash -c 'echo $$')

	refused attach "$dead" 'No such process' "no live process $dead"
	refused attach "$KTHREADD" "$invalid" 'kernel thread'
	refused exclude 0 "$range" 'out of range'
	refused attach 99999999999999999999999 "$range" 'out of range'
	refused attach -1 "$invalid" 'neither a pid nor'
	refused attach '1 2' "$invalid" 'neither a pid nor'
	refused attach system.slice "$invalid" 'starting with /'
	refused attach /a/../b "$invalid" '..'
	refused attach '/a/*/b' "$invalid" 'last component'
	refused attach /sys/fs/cgroup/a "$invalid" 'without /sys/fs/cgroup'
	refused attach "/$(printf %01100d 0)" 'name too long' '1023 bytes'
	refused attach $'/a\e[2Jb' "$invalid" 'not one line'
	refused attach $'/a\xff' "$invalid" 'UTF-8'
	refused detach /never 'No such file' 'no rule names /never'
	refused detach 1 'No such file' 'no pid rule'
	refused scope "all$(printf %5000s '')" 'list too long' 'longer than 4095'
	refused scope everything "$invalid" 'one of: attached all'
	refused scope ' ' "$invalid" 'one of'
	refused self_attach 2 "$range" '0 or 1'
	refused cpus 0-4 "$range" 'only the CPUs 0-3'
	refused cpus 5000 "$range" 'below 1024'
	refused cpus 2-1 "$invalid" 'CPU list'
	refused big_cpus $'\n' "$invalid" 'CPU list'
	refused group_by cache "$invalid" 'llc'
	refused plugin missing 'No such file' 'no plugin "missing"'
	refused plugin 'elastic partition' busy 'same resource'
	refused plugin ' ' "$invalid" 'or none'
	refused plugins/elastic/period_ms 0 "$range" 'from 1 to 60000'
	refused plugins/elastic/max_threads 1.5 "$invalid" 'from 0 to 1024'
	refused plugins/elastic/span_groups yes "$invalid" '0 or 1'
	is "$before" settings
}

test_only_root_writes() {
	modprobe corral_elastic
	is '' find "$SYS" -type f -perm /022
	as_nobody bash -c "echo all >$SYS/scope" && fail "a user wrote to scope"
	is attached as_nobody cat "$SYS/scope"
}

test_rules_are_bounded_and_listed_whole() {
	local number first
	for number in {1..1024}; do put attach "/many/$number"; done
	refused attach /one/more 'No space' '1024 cgroup rules'
	# A reader that has begun is not disturbed by a change, or by another reader.
	{
		read -r first
		put detach "$first"
		is 1023 grep -c . <(get rules)
		is "$(printf 'attach /many/%d\n' {2..1024})" cat
	} <"$SYS/rules"
	rmmod corral
}

test_a_line_of_rules_detaches_that_rule_alone() {
	put attach '/a b'
	put exclude '/a b'
	put detach 'attach /a b'
	is 'exclude /a b' get rules
	refused detach 'attach /a b' 'No such file' 'no rule attach /a b'
}

test_a_plugin_can_be_loaded_without_running() {
	modprobe corral_elastic activate=0
	is none get plugin
	put plugin elastic
	await_decision elastic
}

run_tests
