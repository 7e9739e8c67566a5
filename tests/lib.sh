# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The assertions of every shell test, on the host or in a guest.

# The limit for one wait. It only turns a hang into a failure, so it is far beyond what a loaded
# host needs.
TIMEOUT_S=300
# Where the helpers keep their files.
scratch=/tmp
failures=0

fail() {
	echo "$*" >&2
	exit 1
}

# is VALUE COMMAND...: COMMAND succeeds and prints VALUE. A function runs in this shell.
is() {
	local - wanted=$1 found status output=$scratch/.output.$BASHPID.${#FUNCNAME[@]}
	shift
	# Under `set -e`, `$(<FILE)` of a missing file ends the shell even inside a condition.
	set +e
	"$@" >"$output" && status=0 || status=$?
	found=$(<"$output")
	[[ $status == 0 && $found == "$wanted" ]] && return
	echo "'$*' printed '$found' with status $status, not '$wanted'" >&2
	return 1
}

# eventually COMMAND...: COMMAND succeeds in the end. Use it to wait for a state, and never to
# repeat a measurement.
eventually() {
	local deadline=$((SECONDS + TIMEOUT_S)) first_us=${EPOCHREALTIME/./} try_us nap_us nap_s
	while try_us=${EPOCHREALTIME/./} && ! "$@" 2>/dev/null; do
		((SECONDS < deadline)) || { "$@" || fail "never true: $*"; }
		# Polling takes under a quarter of a CPU, which elastic does not count as load.
		nap_us=$((10000 + (try_us - first_us) / 4))
		nap_us=$(((nap_us < 100000 ? nap_us : 100000) + 3 * (${EPOCHREALTIME/./} - try_us)))
		printf -v nap_s %d.%06d $((nap_us / 1000000)) $((nap_us % 1000000))
		nap "$nap_s"
	done
}

nap() { sleep "$1"; }

# complains TEXT COMMAND...: COMMAND fails, and its output has TEXT in it.
complains() {
	local output
	! output=$("${@:2}" 2>&1) || fail "'${*:2}' succeeded"
	[[ $output == *"$1"* ]] || fail "'${*:2}' said '$output', not '$1'"
}

# `kill -0` takes a zombie for alive, and a shell that only naps may never reap its child:
# in bash 5.2, a `read -t` that expires before it waits can leave SIGCHLD blocked.
is_alive() { [[ -e /proc/$1/exe ]]; }
has_ended() { ! is_alive "$1"; }

# check NAME COMMAND...: reports one result, with the command's output if it fails.
check() {
	local output start=$SECONDS
	if output=$("${@:2}" 2>&1); then
		echo "ok - $1 ($((SECONDS - start)) s)"
	else
		echo "not ok - $1"
		printf '#   %s\n' "${output//$'\n'/$'\n#   '}"
		failures=$((failures + 1))
	fi
}

# The exit status of a suite of checks.
finish() { ((failures == 0)); }
