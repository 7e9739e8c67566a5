#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest: --machine quad
# seconds: 10
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

# A copy in memory starts sooner, and any user can reach it.
PREFIX=/tmp/compare
install -Dt "$PREFIX" build/bin/{corralctl,libcorral_omp.so}
COMPARE=("$PREFIX/corralctl" compare w.toml)

# Moves into a new folder, and makes the standard input a workload there.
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
	grep -q 'Interrupted after 1 of 10 mixes' w.html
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

run_tests
