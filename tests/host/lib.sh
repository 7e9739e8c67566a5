# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the checks that need no guest source. They run inside the toolchain root.

failures=0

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

finish() { ((failures == 0)); }
