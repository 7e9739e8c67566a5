# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the checks that need no guest source. They run inside the toolchain root.

# Limits on time only keep a hang from lasting, so they are far beyond what a loaded host needs.
TIMEOUT_S=300
failures=0

# Whether this is `make test-full`.
is_full() { [[ -v TEST_FULL ]]; }

# bounded COMMAND...
bounded() { timeout --verbose "$TIMEOUT_S" "$@"; }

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

eventually() {
	local deadline=$((SECONDS + TIMEOUT_S))
	until "$@" &>/dev/null; do
		((SECONDS < deadline)) || { "$@" || ! echo "never true: $*"; } || return
		sleep 0.02
	done
}

is() {
	local found
	found=$("${@:2}") && [[ $found == "$1" ]] || ! echo "'${*:2}' printed '$found', not '$1'"
}

complains() {
	local output
	! output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]] || ! echo "'${*:2}' said '$output', not '$1'"
}

has_ended() { [[ ! -e /proc/$1/exe ]]; }

finish() { ((failures == 0)); }
