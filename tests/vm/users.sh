#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# What an unprivileged user can take, see and gain; see Documentation/guide/security.rst.
# guest: --machine quad
# tags: races
# seconds: 23
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# Not functions, so that `spawn` gets the program's own pid.
greedy=(setpriv --reuid=65534 --regid=65534 --clear-groups)
modest=(setpriv --reuid=1000 --regid=1000 --clear-groups)
# Root as in a container: uid 0, with capabilities but not the one that counts.
contained=(setpriv --bounding-set=-sys_admin --inh-caps=-sys_admin)

# limited KIND COUNT ERRNO: a user gets so many, and is then refused while others are not.
limited() {
	note quota_refusals
	put self_attach 1
	spawn hoarder prlimit --nofile=8192 "${greedy[@]}" test-users hoard "$1" >/tmp/hoard
	eventually test -s /tmp/hoard
	is "$2 $3" cat /tmp/hoard
	is $((noted[quota_refusals] + 1)) get events/quota_refusals
	is taken "${modest[@]}" test-users take "$1"
	is taken test-users take "$1"
}

# The hoarder has one more, for its ioctls.
slow_test_open_pages_are_limited() { limited pages 4095 ENFILE; }

test_applications_are_limited_until_one_ends() {
	limited applications 256 EDQUOT
	pkill -KILL --oldest --parent "$hoarder"
	eventually is taken "${greedy[@]}" test-users take applications
}

test_mappings_are_limited_under_subordinate_uids_too() {
	limited mappings 32 EDQUOT
	spawn disguised "${greedy[@]}" test-users take-in-disguise mappings >/tmp/disguised
	eventually has_state T "$disguised"
	echo '0 100000 10' >"/proc/$disguised/uid_map"
	resume "$disguised"
	eventually is EDQUOT cat /tmp/disguised
	kill "$hoarder"
	eventually is taken "${greedy[@]}" test-users take mappings
}

test_a_full_page_finds_the_slot_of_an_exited_thread() { "${greedy[@]}" test-users fill-slots; }

# spawn_in_job VARIABLE COMMAND...: starts it as a user, in a memory cgroup of its own.
spawn_in_job() {
	cgroup job
	enable_controller memory
	# shellcheck disable=SC2016 # The inner shell expands these.
	spawn "$1" sh -c 'echo $$ >"$0" && exec "$@"' "$CGROUPS/test/job/cgroup.procs" "${greedy[@]}" "${@:2}"
}
job_figure() { sed -n "s/^$2 //p" "$CGROUPS/test/job/memory.$1"; }
job_has() { (($(job_figure "$1" "$2") >= $3)); }

test_a_mapping_is_charged() {
	spawn_in_job _ test-users keep-mapping
	eventually job_has stat vmalloc $((4 << 20))
}

test_records_are_charged_to_a_full_cgroup_without_waiting_for_it() {
	local before
	spawn_in_job sleepers test-tasks sleepers 200
	eventually is 200 threads_of "$sleepers"
	echo 1 >"$CGROUPS/test/job/cgroup.freeze"
	eventually grep -qx 'frozen 1' "$CGROUPS/test/job/cgroup.events"
	# Without blocking, this reclaims nothing and kills nobody.
	echo 4096 | dd of="$CGROUPS/test/job/memory.max" oflag=nonblock status=none
	before=$(job_figure stat slab_unreclaimable)
	put attach /test/job
	is 200 get managed
	# Well under a record's size, because each CPU keeps up to a page out of the figure.
	eventually job_has stat slab_unreclaimable $((before + 200 * 100))
	is 0 job_figure events oom
	echo max >"$CGROUPS/test/job/memory.max"
}

test_no_file_tells_a_user_of_others() {
	put big_cpus 0-1
	modprobe corral_hsp
	spawn_attached spinner test-tasks spinners 1
	put attach /secret
	refused detach /secret/too 'No such file' secret
	told() { "$@" grep -rlsE "secret|^$spinner (big|small)" "$SYS" | sort | xargs; }
	eventually is "$SYS/last_error $SYS/plugins/hsp/stats/threads $SYS/rules" told
	is '' told "${greedy[@]}"
	"${greedy[@]}" corralctl status | grep -q 'Nothing of yours'
}

test_root_without_the_capability_is_an_ordinary_user() {
	put big_cpus 0-1
	modprobe corral_hsp
	spawn_attached other "${modest[@]}" sleep 1000
	eventually grep -q '^Uid:.1000' "/proc/$other/status"
	denied() { [[ $("${contained[@]}" "$@" 2>&1) == *'not permitted'* ]] || fail "it may $*"; }
	denied cat $SYS/rules
	denied cat $SYS/last_error
	denied cat $SYS/plugins/hsp/stats/threads
	denied head -c 1 /dev/corral-record
	denied tee $SYS/scope <<<all
	denied tee $SYS/plugins/hsp/period_ms <<<7
	is attached get scope
	"${contained[@]}" test-page attach-refused
	is 0 "${contained[@]}" test-page count
	[[ $("${contained[@]}" corralctl off 2>&1) == *CAP_SYS_ADMIN* ]]
	is hsp get plugin

	put self_attach 1
	spawn _ "${contained[@]}" test-users hoard mappings >/tmp/contained
	eventually is '32 EDQUOT' cat /tmp/contained
}

test_root_without_the_capability_has_a_users_applications() {
	modprobe corral_test_sensors
	put scope all
	spawn _ "${contained[@]}" sleep 1000
	eventually is 1 get plugins/test_sensors/stats/of_uid_0
}

test_the_capability_counts_under_any_uid() {
	spawn_attached sleeper sleep 1000
	is 1 "${modest[@]}" --inh-caps=+sys_admin --ambient-caps=+sys_admin test-page count
}

test_root_in_a_namespace_sees_no_more_than_that() {
	spawn_attached outsider sleep 1000
	put attach /test/job
	cgroup job
	spawn sleeper sleep 1000
	move "$sleeper" job
	eventually is 2 test-page count
	is 0 unshare --pid --fork test-page count
	is 0 "${greedy[@]}" unshare --map-root-user test-page count
	"${greedy[@]}" unshare --map-root-user test-page attach-refused
}

test_an_inherited_descriptor_tells_nothing() {
	confine_to 0xf 2
	put self_attach 1
	test-users hand-down
}

test_a_starved_user_holds_no_lock() {
	confine_to 0xf
	spawn flood taskset -c 3 chrt --idle 0 "${greedy[@]}" test-users flood-requests 8
	eventually is 8 threads_of "$flood"
	# Beside this, each of the flood's threads waits minutes for its next tick.
	spawn hog taskset -c 3 nice -n -20 test-tasks spinners 2
	eventually is 2 threads_of "$hog"
	for _ in 1 2 3; do await_decision test_chaos; done
	kill "$hog"
}

test_a_flood_of_hints_waits_for_the_calm() {
	local file=plugins/elastic/stats/decisions start_us before decisions
	modprobe corral_elastic
	put plugins/elastic/period_ms 60000
	put self_attach 1
	spawn _ "${greedy[@]}" test-users flood-hints
	eventually is 1 get managed
	start_us=${EPOCHREALTIME/./}
	before=$(get "$file")
	eventually at_least $((before + 30)) "$file"
	decisions=$(($(get "$file") - before))
	# 10 ms apart, less the rounding to ticks.
	((decisions <= (${EPOCHREALTIME/./} - start_us) / 8000 + 4)) || fail "$decisions decisions"
}

test_many_applications_get_a_user_one_share() {
	local liars=() liar
	modprobe corral_elastic
	put self_attach 1
	for _ in 1 2 3 4 5; do
		spawn liar "${greedy[@]}" test-page exaggerate
		liars+=("$liar")
	done
	eventually is 5 get managed
	spawn neighbour "${modest[@]}" test-page follow >/tmp/targets
	eventually is 2 last_line /tmp/targets
	apart() {
		local mine
		mine=$(cpu_mask_of "$neighbour")
		for liar in "${liars[@]}"; do
			liar=$(cpu_mask_of "$liar") && ((!(liar & mine))) || return
		done
	}
	eventually apart
	is 2 last_line /tmp/targets
}

run_tests
