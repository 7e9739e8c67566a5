#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Runs the KUnit suites. They vanish silently without CONFIG_KUNIT, so they are counted.
# guest: --machine quad
# seconds: 6
. tests/vm/lib.sh

KUNIT_CASES=109

test_all_kunit_cases_pass() {
	dmesg --clear
	modprobe corral_kunit
	dmesg -t >/tmp/results
	grep -E 'not ok|ASSERTION' /tmp/results && fail "some cases failed"
	is "$KUNIT_CASES" grep -cE '^    ok [0-9]+ [a-z_0-9]+$' /tmp/results
}

run_tests
