#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest: --machine numa
# seconds: 14
. tests/vm/lib.sh

# An installation that any user can reach, wherever the checkout is.
PREFIX=/tmp/corralctl
install -Dt "$PREFIX/bin" build/bin/corralctl
install -Dt "$PREFIX/lib/corral" build/bin/libcorral_omp.so

as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$PREFIX/bin/corralctl" "$@"; }

status() { corralctl status --json | jq -c "$1"; }

# says STATUS PATTERN COMMAND...: COMMAND exits with STATUS and its output matches PATTERN.
says() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output =~ $2 ]] && return
	echo "'${*:3}' exited with $status and said: $output" >&2
	return 1
}

test_run_sets_defaults_and_keeps_the_users_choices() {
	local show=(printenv OMP_NUM_THREADS OMP_WAIT_POLICY LD_PRELOAD)
	local preload='/[^:]*/bin/libcorral_omp.so'
	modprobe corral_elastic
	says 1 "^$preload\$" corralctl run -- "${show[@]}"
	OMP_NUM_THREADS=3,2 OMP_WAIT_POLICY=active LD_PRELOAD=libm.so.6 \
		says 0 "^3,2.active.$preload:libm.so.6\$" corralctl run -- "${show[@]}"
}

test_the_users_thread_count_is_the_ceiling() {
	confine_to 0xff 8
	is 3 taskset -c 1,2,5 corralctl run -- omp-phases size
	OMP_NUM_THREADS=2 is 2 corralctl run -- omp-phases dynamic size
	OMP_NUM_THREADS=2 is 5 corralctl run --threads 5 -- omp-phases size
}

test_exit_statuses_are_a_shells() {
	says 7 'no plugin is active.*corralctl use' corralctl run -- sh -c 'exit 7'
	says 126 'cannot run.*Permission denied' corralctl run -- /etc/passwd
	says 127 'cannot run "no-such-program"' corralctl run -- no-such-program
	says 2 'invalid value' corralctl run --threads 0 -- true
	cp build/bin/corralctl /tmp/alone
	says 125 'libcorral_omp.so is not in /tmp' /tmp/alone run -- true
}

test_a_user_needs_self_attach() {
	modprobe corral_elastic
	says 125 "echo 1 . sudo tee $SYS/self_attach" as_nobody run -- true
	put self_attach 1
	spawn _ corralctl run -- sleep 1000
	eventually is '["sleep"]' status '[.applications[].name]'
	says 0 'Nothing of yours is attached' as_nobody status
	says 0 "^1.$PREFIX/lib/corral/libcorral_omp.so\$" as_nobody run -- sh -c \
		"$PREFIX/bin/corralctl status --json | jq '.applications | length'; printenv LD_PRELOAD"
}

test_without_the_module_the_command_runs_as_it_is() {
	rmmod corral
	says 1 'not loaded.*corralctl use elastic$' corralctl run -- printenv LD_PRELOAD OMP_WAIT_POLICY
	says 0 'not loaded.*ran$' corralctl run -- echo ran
	says 1 'not loaded.*corralctl use' corralctl status
}

test_status_of_an_idle_machine() {
	says 0 'plugin: none.*0-3.*4-7.*Nothing is attached' corralctl status
	is '[1,[],"idle","attached",8,[]]' \
		status '[.version, .plugins, .state, .scope, (.cpus | length), .applications]'
	is '[[0,[0,1,2,3]],[1,[4,5,6,7]]]' status '[.groups[] | [.node, .cpus]]'
}

test_status_tells_the_kinds_of_program_apart() {
	local malleable rigid plain
	modprobe corral_elastic
	put plugins/elastic/max_threads 2
	spawn malleable corralctl run -- omp-phases dynamic...
	spawn rigid corralctl run -- omp-phases static...
	spawn plain corralctl run -- sleep 1000
	eventually is '["omp-phases","pid",true,true,2,2]' status ".applications[] |
		select(.pid == $malleable) |
		[.name, .origin, .malleable, .confined, .thread_target, (.cpus | length)]"
	eventually says 0 "$rigid +omp-phases[^:]*: no loop that can adapt" corralctl status
	says 0 "$plain +sleep[^:]*: no OpenMP runtime seen" corralctl status
}

test_status_escapes_names_and_shows_cgroups() {
	local pid name=$'/tmp/a\e[2Jb'
	cp /usr/bin/sleep "$name"
	spawn _ corralctl run -- "$name" 1000
	eventually says 0 'a\\u[{]1b[}][[]2Jb' corralctl status
	mkdir -p "$CGROUPS/test"
	spawn pid sleep 1000
	echo "$pid" >"$CGROUPS/test/cgroup.procs"
	put attach /test
	eventually is '[["a\u001b[2Jb","pid",false],["/test","cgroup",true]]' \
		status '[.applications[] | [.name, .origin, .pid == null]]'
}

test_a_closed_pipe_is_no_error() {
	local pipe
	exec {pipe}> >(:)
	wait $!
	says 0 '^$' bash -c "exec corralctl status >&$pipe"
	says 1 'cannot write' sh -c 'exec corralctl status >/dev/full'
}

run_tests
