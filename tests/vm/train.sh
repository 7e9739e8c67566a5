#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl train` from its commands to a model in hsp, over the testbed. The time that a program
# takes to start counts as instructions there, so two runs agree only in lockstep.
# guest: --machine quad
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

MODEL=/tmp/speedup.model

train() { corralctl train --output "$MODEL" "$@"; }

test_a_model_reaches_hsp_and_a_failure_leaves_it_alone() {
	local report factors
	rm -f "$MODEL"
	complains 'it needs counters' train true false
	start_testbed big=2 counters=9
	put big_cpus 0-3
	complains 'there is one type' train true false
	put big_cpus auto

	modprobe corral_hsp
	tell trace 'dull 1000000000000 1.1'
	tell trace 'keen 1000000000000 3'
	report=$(train --load 'corral-testbed run dull -i 3000000000' 'corral-testbed run keen -i 8000000000')
	echo "$report"
	[[ $report == *'(modelled)'*'not that the model is accurate on silicon'* ]]
	# The mean factors of dull and keen, on big cores and then on small ones.
	mapfile -t factors < <(awk '/corral-testbed run/ { print int($2 * 100) }' <<<"$report")
	((${#factors[@]} == 4 && factors[0] < factors[1] && factors[2] < factors[3]))
	is hsp get plugin
	[[ ! -d /sys/module/corral_recorder ]]
	is "$(<"$MODEL")" get plugins/hsp/model
	put plugins/hsp/estimator model
	eventually is model get plugins/hsp/stats/estimator

	complains '"false" failed' train false true
	is "$(<"$MODEL")" get plugins/hsp/model
}

run_tests
