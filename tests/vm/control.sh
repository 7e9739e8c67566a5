#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl use`, `off`, `attach`, `exclude`, `detach`, `apply` and `config`.
# guest: --machine quad
# seconds: 17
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
	corralctl use elastic max_threads=2
	complains 'min_threads (8) is above max_threads (2)' corralctl use elastic min_threads=8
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

test_cpus_are_saved_and_put_back_as_they_were_written() {
	local written=$'version = 1\nplugin = []\ncpus = "0-3"\nslow_cpus = "1-3"\nbig_cpus = "0-1"'
	put cpus 0-3
	put big_cpus 0-1
	put slow_cpus 1-3
	set_online 3 0
	is "$written" corralctl config
	complains 'lfoc cannot start' apply 'plugin = ["elastic", "lfoc"]'
	is "$written" corralctl config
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

	# A backup hands no rule to the configuration, but applying it does.
	apply 'plugin = "hsp"'
	grep -qx 'attach /a' $SYS/rules
	corralctl apply /tmp/kept.toml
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

test_apply_removes_only_the_rules_of_an_earlier_file() {
	local before
	applications() { corralctl status --json | jq -c '[.applications[].id]'; }
	cgroup job_4711
	cgroup db
	spawn job sleep 100
	spawn db sleep 100
	move "$job" job_4711
	move "$db" db
	apply 'plugin = "elastic"' 'attach = ["/test/db", "/old"]'
	put attach /test/job_4711
	put exclude /old
	before=$(applications)
	apply '# Ours' 'plugin = "elastic"' 'attach = ["/test/db"] # the lender' 2>/tmp/said
	is $'attach /test/db\nattach /test/job_4711\nexclude /old' get rules
	is "$before" applications
	grep -q 'kept .exclude /old' /tmp/said

	put plugins/elastic/max_threads 3
	corralctl config --output "$FILE"
	is $'# Ours\nplugin = "elastic"\nattach = ["/test/db"] # the lender\nexclude = ["/old"]\n
[plugins.elastic]\nmax_threads = 3' cat "$FILE"

	# An empty file means the defaults.
	apply '# plugin = "elastic"'
	is none get plugin
	is 0 get plugins/elastic/max_threads
	is 'attach /test/job_4711' get rules
}

slow_test_apply_forgets_its_rules_when_the_module_goes() {
	apply 'attach = "/a"'
	rmmod corral
	modprobe corral
	put attach /a
	apply 'scope = "attached"'
	is 'attach /a' get rules
}

test_apply_names_what_is_mistyped() {
	complains "$FILE:1: systemd knows no shh.service" apply 'exclude = "shh.service"'
	apply 'attach = "/tpyo"' 2>/tmp/said
	grep -q "$FILE:1: /tpyo does not exist" /tmp/said
	[[ $(corralctl status) == *'attach  /tpyo    (no such cgroup)'* ]]
}

test_a_plugin_that_is_only_configured_never_runs() {
	rmmod corral
	apply '[plugins.elastic]' 'max_threads = 3'
	is 3 get plugins/elastic/max_threads
	is 0 get plugins/elastic/stats/decisions
	is '' get last_exit
}

slow_test_all_1024_rules_can_be_applied_changed_and_saved() {
	local rules before
	printf -v rules "'/many/%d'," {1..1024}
	apply "attach = [$rules]"
	is 1024 jq '.attach | length' <(corralctl config --json)
	before=$(get rules)
	complains 'this machine has only' apply "attach = [${rules/\/1\'/\/new\'}]" 'cpus = "99"'
	is "$(sort <<<"$before")" sort $SYS/rules
	corralctl detach /many/{1000,1024}
	complains '1024 cgroup rules' corralctl attach /many/999 /a /b /c
	corralctl attach /many/999 /a /b
	is 1024 grep -c . $SYS/rules
	rmmod corral
}

# A peak that an earlier suite has had measured would be part of each saved configuration.
[[ ! -d $SYS || $(get peak_mbps) == unknown ]] || rmmod corral
run_tests
