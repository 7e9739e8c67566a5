#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl use`, `off`, `attach`, `exclude`, `detach`, `apply` and `config`.
# guest: --machine quad
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

FILE=/tmp/corral.toml
MODEL=$'corral-speedup-model 1\nbig 1.5\nsmall 1.5\nchecksum none'

# apply LINE...
apply() {
	printf '%s\n' "$@" >"$FILE"
	corralctl apply "$FILE"
}

modules() { (cd /sys/module && echo corral*); }

test_use_replaces_only_a_rival_and_a_refusal_changes_nothing() {
	is 'active: elastic' corralctl use elastic period_ms=20
	complains 'it needs counters' corralctl use elastic period_ms=30 lfoc
	# Only the kernel knows this plugin's parameters, and what it owns.
	complains 'it has: mask, ' corralctl use test_chaos period_ms=9 nonsense=1
	is 'corral corral_elastic' modules
	is elastic get plugin
	is 20 get plugins/elastic/period_ms

	start_testbed counters=8
	is 'active: elastic lfoc' corralctl use lfoc
	is '{"plugins":["test_chaos","lfoc"],"stopped":["elastic"],"version":1}' corralctl use test_chaos --json
	corralctl off test_chaos
	is lfoc get plugin
	corralctl off
	is none get plugin
}

test_rules_change_for_all_subjects_or_for_none() {
	local rules=$'attach /test/a.slice/db.service\nattach /a.slice/a-b.slice/*'
	cgroup a.slice/db.service
	spawn sleeper sleep 100
	move "$sleeper" a.slice/db.service
	corralctl attach db.service 'a-b.slice/*'
	eventually is 1 get managed
	complains 'no live process' corralctl exclude db.service /other 4194304
	complains 'no rule names' corralctl detach db.service /other
	is "$(sort <<<"$rules")" sort $SYS/rules
	corralctl exclude "$sleeper"
	eventually is 0 get managed
	corralctl detach "$sleeper" db.service '/a.slice/a-b.slice/*'
	is '' get rules
}

test_a_refusal_leaves_a_pid_rule_its_children() {
	spawn parent bash -c 'kill -STOP $$; sleep 100 & wait'
	corralctl attach "$parent"
	resume "$parent"
	eventually is 2 get managed
	complains 'no rule names' corralctl detach "$parent" /typo
	complains 'no rule names' corralctl detach "$parent" 4194304
	complains 'no live process' corralctl exclude "$parent" 4194304
	complains 'kernel thread' corralctl exclude "$parent" 2
	is "attach $parent" get rules
	eventually is 2 get managed
}

test_a_refused_apply_keeps_the_slow_cores() {
	put big_cpus 0-1
	put slow_cpus 3
	complains 'lfoc cannot start' apply 'plugin = ["elastic", "lfoc"]'
	is 0-1 get big_cpus
	is 3 get slow_cpus
}

test_apply_loads_the_modules_and_unloads_them_after_a_refusal() {
	corralctl off --unload
	is "samples/corral.toml sets nothing" corralctl apply samples/corral.toml
	complains "$FILE:2: plugin: lfoc cannot start" apply 'attach = "/a"' 'plugin = ["elastic", "lfoc"]'
	is 'corral*' modules
	apply 'plugin = "elastic"'
	is elastic get plugin
}

test_apply_is_declarative_and_config_reads_back() {
	local kept writable
	modprobe -a corral_elastic corral_hsp
	put plugins/elastic/max_threads 3
	cat <<<"$MODEL" >$SYS/plugins/hsp/model
	put attach /a
	put exclude '/b "c"/*'
	put attach $$
	put cpus 1-3
	put self_attach 1
	corralctl config --output /tmp/kept.toml
	kept=$(</tmp/kept.toml)

	complains "$FILE:4: big_cpus: this machine has only" \
		apply 'exclude = "/a"' 'attach = "/c"' 'cpus = "0"' 'big_cpus = "99"'
	is "$kept" corralctl config

	apply 'plugin = "hsp"' 'attach = "/c"'
	is $'version = 1\nplugin = ["hsp"]\nattach = ["/c"]' corralctl config
	is $'attach /c\nattach '$$ get rules
	corralctl apply /tmp/kept.toml
	is "$kept" corralctl config
	[[ $(get plugins/hsp/model) != none && $(get cpus) == 1-3 ]]

	# A second time, the plugin runs on.
	corralctl apply /tmp/kept.toml
	is 'hsp: switched off' get last_exit

	# The format has a key for each setting.
	writable=$(find $SYS -maxdepth 1 -type f -perm -u+w ! -name detach -printf '%f\n' | sort)
	is "$writable" jq -r 'keys - ["plugins", "version"] | .[]' <(corralctl config --json)
}

test_apply_replaces_more_rules_than_the_kernel_lists() {
	local long rules
	printf -v long %0900d 0
	printf -v rules "'/$long/%d'," {1..7}
	apply "attach = [$rules]"
	complains 'more cgroup rules than' corralctl config
	complains 'this machine has only' apply 'cpus = "99"'
	complains 'one at a time' corralctl attach "/$long/7" /b
	corralctl detach "/$long/7"
	apply 'attach = "/a"'
	is 'attach /a' get rules
}

run_tests
