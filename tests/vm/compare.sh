#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest: --machine quad
# seconds: 20
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

# A copy in memory starts sooner, and any user can reach it.
PREFIX=/tmp/compare
install -Dt "$PREFIX" build/bin/{corralctl,libcorral_omp.so}
COMPARE=("$PREFIX/corralctl" compare w.toml)

# Moves into a new directory, and makes the standard input a workload there.
workload() {
	cd "$(mktemp -d)" || return
	chmod 777 .
	printf 'version = 1\nwarm_up = false\n%s\n' "$(cat)" >w.toml
}

# All that a comparison changes.
state() {
	echo /sys/module/corral* "$CGROUPS"/corral*
	grep -s '' "$SYS"/{plugin,rules,plugins/*/period_ms} || true
}

test_each_variant_runs_as_described_and_is_undone() {
	local before
	workload <<-'EOF'
		repeats = 1
		runs = 2
		[[program]]
		name = "<i>\u001b"
		cpus = "1-2"
		command = '''cd /sys/kernel/corral; read p <plugin; read t <plugins/elastic/period_ms
			read m <managed; while [ $p != none -a $m = 0 ]; do read m <managed; done
			[ "$m" = 0 ] || m=managed
			echo $p $t $m $USER ${LD_PRELOAD##*/} $OMP_WAIT_POLICY $OMP_NUM_THREADS $WORD >>"$OLDPWD/seen"'''
		[[program]]
		command = ["true"]
		copies = 2
		[[variant]]
		plugins = "elastic"
		parameters.period_ms = 20
		env.WORD = "word"
	EOF
	modprobe corral_elastic
	put plugins/elastic/period_ms 70
	put attach /test/other
	put big_cpus 0-1
	before=$(state)
	SUDO_USER=nobody SUDO_UID=65534 "${COMPARE[@]}" --save-json w.json >text
	is "$before" state
	is $'none 70 0 nobody libcorral_omp.so passive\nelastic 20 managed nobody libcorral_omp.so passive word' uniq seen
	is $'nobody\nnobody' stat -c %U seen w.html
	is '["measured",[2,3],6,[3,2],true]' jq -c '[.evidence, .small_cpus, (.trials | length),
		(.trials[-1].programs | [length, (map(.runs | length) | min)]),
		.variants[1].stp.value > 0]' w.json
	grep -qF '<i>\u{1b}  elastic' text
	grep -qF '&lt;i&gt;\u{1b}' w.html
}

test_a_signal_ends_the_programs_and_keeps_the_finished_runs() {
	local pid before status=0
	workload <<-'EOF'
		runs = 1
		[[program]]
		# Its child leaves the session, and then the program leaves the cgroup.
		command = '''[ -z "$HANG" ] && exit; setsid sleep 1000 &
			echo $$ >/sys/fs/cgroup/cgroup.procs; echo $! >child; exec sleep 1000'''
		[[variant]]
		plugins = "elastic"
		env.HANG = 1
	EOF
	modprobe corral_elastic
	before=$(state)
	spawn pid "${COMPARE[@]}" --json >w.json
	eventually test -s child
	complains 'compare` is running' "${COMPARE[@]}"
	kill -INT "$pid"
	wait "$pid" || status=$?
	is 130 echo "$status"
	[[ ! -e /proc/$(<child)/exe ]]
	is "$before" state
	is '["interrupted",[true,true,false]]' jq -c '[.status, [.trials[].complete]]' w.json
	grep -q 'was interrupted after 1 of 10 mixes' w.html
}

test_a_failure_is_named_and_spares_the_last_report() {
	local before
	workload <<-'EOF'
		[[program]]
		command = ["true"]
		[[program]]
		name = "broken"
		command = 'echo no input >/dev/stderr; exit 3'
		[[variant]]
		plugins = "elastic"
	EOF
	echo earlier >w.html
	before=$(state)
	complains $'"broken" failed (exit status: 3); its standard error ends:\n  no input' "${COMPARE[@]}"
	complains 'use sudo' as_nobody "${COMPARE[@]}" -o other.html
	complains 'cannot write "none/w.html"' "${COMPARE[@]}" -o none/w.html
	sed -i 's/elastic/lfoc/' w.toml
	complains 'w.toml:8: lfoc needs counters' "${COMPARE[@]}" --check
	is earlier cat w.html
	is "$before" state
}

test_a_check_loads_nothing_and_leaves_out_what_cannot_help() {
	workload <<-'EOF'
		[[program]]
		command = ["true"]
	EOF
	printf '%s\n' '#!/bin/sh' ': >loaded; exit 1' >modprobe
	chmod +x modprobe
	PATH=$PWD:$PATH "${COMPARE[@]}" --check >text
	[[ ! -e loaded ]]
	grep -q 'variants: stock, elastic, beacon$' text
	grep -q '^hsp is left out: hsp needs core_types' text
}

# service_workload SERVER LOAD: the commands of a service that is ready once the file `up` exists.
service_workload() {
	workload <<-EOF
		runs = 1
		[service]
		name = "db"
		command = "$1"
		ready = ["test", "-e", "up"]
		[load]
		name = "client"
		command = "$2"
		latency = "{p50:ms} {p99:ms}"
		[[program]]
		command = ["true"]
		[[variant]]
		plugins = "elastic"
	EOF
}

test_redis_is_measured_beside_a_borrower() {
	local before
	workload <<-'EOF'
		repeats = 1
		runs = 1
		[service]
		name = "redis"
		command = "echo $$ >>servers; exec redis-server --port 0 --unixsocket redis.sock --save ''"
		ready = ["redis-cli", "-e", "-s", "redis.sock", "ping"]
		[load]
		command = ["redis-benchmark", "-s", "redis.sock", "-t", "set", "-c", "2", "-n", "50"]
		latency = "p99 max {} {} {p50:ms} {} {p99:ms}"
		[[program]]
		name = "batch"
		# Under elastic, it ends only once it has been made a borrower, which is SCHED_IDLE.
		command = """read plugin </sys/kernel/corral/plugin; [ $plugin = none ] && exit
			until set -- $(cat /proc/$$/stat) && [ ${41} = 5 ]; do :; done
			[ -e seen ] || { corralctl status --json >status && mv status seen; }"""
		timeout_s = 180
		[[variant]]
		plugins = "elastic"
	EOF
	modprobe corral_elastic
	before=$(state)
	"${COMPARE[@]}" --save-json w.json >text
	is "$before" state
	is '{"0":"borrower","service":"lender"}' jq -cS '.applications |
		map({(.name | split("/")[-1]): .role}) | add | del(.load)' seen
	# Each of three servers has shut down in order, and so removed its socket.
	is 3 grep -c . servers
	[[ ! -e redis.sock && ! -e /proc/$(last_line servers)/exe ]]
	is '[["service_alone",0,true],["alone",1,false],["mix",1,true],["mix",1,true]]' \
		jq -c '[.trials[] | [.kind, (.programs | length), .load_runs[0].latency_ms.p99 > 0]]' w.json
	is '[true,"undecided"]' jq -c '[.service.latency_alone_ms.p50.value > 0,
		.variants[1].latency_ms.p99.verdict]' w.json
	grep -q '^No recommendation: one repeat' text
	grep -q 'p99 latency  *elastic  *[0-9]' text
	grep -qF '<td>redis</td><td>service</td>' w.html
}

test_a_service_or_load_that_fails_is_named() {
	local before
	modprobe corral_elastic
	before=$(state)
	# The service dies at its first request.
	service_workload 'mkfifo up; read line <up; echo no memory >&2; exit 3' 'echo >up; exec sleep 1000'
	complains $'the service "db" has ended (exit status: 3); its standard error ends:\n  no memory' "${COMPARE[@]}"
	service_workload ': >up; exec sleep 1000' 'echo refused'
	complains $'"client": the pattern matches nothing; its standard output ends:\n  refused' "${COMPARE[@]}"
	is "$before" state
}

slow_test_a_service_that_is_never_ready_times_out() {
	local before
	before=$(state)
	service_workload 'exec sleep 1000' true
	sed -i '/^ready/a ready_timeout_s = 1' w.toml
	complains 'the service "db" was not ready after 1 s' "${COMPARE[@]}"
	is "$before" state
}

test_a_service_does_not_outlive_a_killed_comparison() {
	local pid before
	service_workload 'sleep 1000 & echo $! >up; wait' ': >loading; exec sleep 1000'
	modprobe corral_elastic
	before=$(state)
	spawn pid "${COMPARE[@]}"
	eventually test -e loading -a -s up
	kill -KILL "$pid"
	eventually test ! -e "/proc/$(<up)/exe"
	wait "$pid" || true
	put plugin elastic
	# The next comparison removes the cgroups, though it gets no further than the stale file.
	complains 'ready succeeds before the service "db" has started' "${COMPARE[@]}"
	is "$before" state
}

run_tests
