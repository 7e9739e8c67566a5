# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the suites that run `corralctl doctor --selftest`.

# The exit status, the kind of evidence, and the outcome of each check that was not skipped.
selftest() {
	local status=0
	corralctl doctor --selftest --json --output /tmp/report.json >/tmp/doctor.json || status=$?
	jq -r '.selftest.checks[] | "\(.name): \(.detail)"' /tmp/doctor.json >&2
	jq -r --arg status $status '.selftest | [$status, .evidence,
		(.checks[] | select(.status != "skipped") | "\(.name):\(.status)")] | join(" ")' /tmp/doctor.json
}
