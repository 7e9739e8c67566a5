#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl sim`: its command line, its reports, and its model beside two references.
# seconds: 5
set -o pipefail
. tests/host/lib.sh

data=../shared/data/cache

sim() { corralctl sim --profiles samples/profiles/synthetic.csv --workloads samples/profiles/mixes.csv "$@"; }

json_has_its_keys() {
	sim --policy equal --groups 2 --json | jq -e '(.workloads | length) == 8 and (.workloads[0]
		| [.apps[].slowdown] as $all | (.unfairness - ($all | max / min) | fabs) < 1e-9
		and (.stp - ($all | map(1 / .) | add) | fabs) < 1e-9
		and (.apps[5] | del(.slowdown)) == {name: "light_small", group: 1, mask: "38", cap_mbps: null})'
}

only_the_seed_changes_a_run() {
	local options=(--policy lfoc --online --seconds 5 --json)
	{ sim "${options[@]}" && sim "${options[@]}" && sim "${options[@]}" --seed 1 --time-decisions; } |
		jq -es '.[0] == .[1] and .[0].mean != .[2].mean and (.[2].decision_ns | .max >= .mean and .mean > 0)'
}

# says STATUS MESSAGE OPTION...
says() {
	local output
	output=$("${command:-sim}" "${@:3}" 2>&1)
	[[ $? == "$1" && $output == *"$2"* ]] || { echo "${*:3}: $output" && false; }
}

mistakes_are_named() {
	says 1 'no policy "lfo"; choose from: none, equal' --policy lfo &&
		says 1 'lfoc and equal own the same resource' --policy lfoc+equal &&
		says 1 'no parameter "ways"; this policy has' --policy lfoc --set ways=2 &&
		says 1 'period_ms is a number from 1 to 60000, not "0"' --policy lfoc --set period_ms=0 &&
		says 1 '"period_ms" is not PARAMETER=VALUE' --policy lfoc --set period_ms &&
		says 0 'streaming_ways=1 has no effect on none' --policy none --set streaming_ways=1 &&
		says 1 "cannot write \"$work/a/b.svg\": No such file" --policy none --plot "$work/a/b.svg" &&
		command=corralctl says 1 '/missing: No such file' sim --policy none --profiles /missing --workloads /missing &&
		says 2 'from 0 to 90' --policy none --noise NaN &&
		says 2 --groups --policy none --groups 0
}

replay() { corralctl sim --sf-traces samples/traces/synthetic.csv --workloads samples/traces/mixes.csv "$@"; }

better_estimates_give_more() {
	local options=(--big 2 --small 2 --json)
	{
		replay "${options[@]}" --policy aarr && replay "${options[@]}" --policy hsp --estimates td &&
			replay "${options[@]}" --policy hsp
	} | jq -es '.[2].mean.asp > 1.2 * ([.[0, 1].mean.asp] | max) and all(.[].workloads[];
		(.asp - ([.apps[].speedup - 1] | add) | fabs) < 1e-9
		and (.antt - ([.apps[].slowdown] | add / 4) | fabs) < 1e-9)'
}

traces_and_profiles_do_not_mix() {
	says 1 'hsp needs --sf-traces' --policy hsp &&
		says 2 "cannot be used with '--big" --policy none --big 1 &&
		command=replay says 2 '--small <N>' --policy hsp --big 1 &&
		command=replay says 2 "cannot be used with '--online" --policy hsp --big 1 --small 1 --online &&
		command=replay says 1 'lfoc needs --profiles' --policy lfoc --big 1 --small 1 &&
		command=replay says 0 'estimator=td has no effect' --policy hsp --big 1 --small 1 --set estimator=td
}

serve() { corralctl sim --programs samples/programs/services.csv --workloads samples/programs/mixes.csv "$@"; }

only_the_seed_changes_the_requests() {
	local options=(--cores 4 --smt --seconds 2 --json)
	{
		serve "${options[@]}" --policy none && serve "${options[@]}" --policy none &&
			serve "${options[@]}" --policy elastic && serve "${options[@]}" --policy none --seed 1
	} | jq -es '.[0] == .[1] and (map(.workloads[2].apps) | .[0][0].requests == .[2][0].requests
		and .[0][0].requests != .[3][0].requests and .[2][2].running < .[0][2].running)'
}

programs_have_options_of_their_own() {
	says 1 'elastic needs --programs' --policy elastic &&
		says 2 "cannot be used with '--cores" --policy none --cores 1 &&
		says 2 '--online' --policy none --seconds 1 &&
		command=serve says 2 '--cores <N>' --policy none &&
		command=serve says 2 "cannot be used with '--online" --policy none --cores 1 --online &&
		command=serve says 1 'lfoc needs --profiles; with --programs, choose from: none, elastic' --policy lfoc --cores 1 &&
		command=serve says 1 '3 cores do not divide into 2 groups' --policy none --cores 3 --groups 2
}

names_and_inputs_are_safe() {
	local name=$'<script>&\e[2J' odd=(corralctl sim --policy none)
	printf 'BENCH,NR_WAYS,ipc,llcmpkc,bandwidth_mbps\n%s,1,1,1,1\n' "$name" >"$work/profiles.csv"
	echo "$name" >"$work/mixes.csv"
	odd+=(--profiles "$work/profiles.csv" --workloads "$work/mixes.csv")
	"${odd[@]}" --plot "$work/plot.svg" | grep -F '<script>&\u{1b}[2J' &&
		grep -xF '&lt;script&gt;&amp;\u{1b}[2J' "$work/plot.svg" &&
		"${odd[@]}" --json | jq -e --arg name "$name" '.workloads[0].apps[0].name == $name' &&
		! "${odd[@]}" --plot "$work/./profiles.csv" && grep BENCH "$work/profiles.csv"
}

a_plot_replaces_a_file_and_does_not_write_through_it() {
	cp samples/profiles/mixes.csv "$work/own.csv" && ln "$work/own.csv" "$work/input.svg" &&
		complains 'the plot would overwrite' corralctl sim --policy none --plot "$work/input.svg" \
			--profiles samples/profiles/synthetic.csv --workloads "$work/own.csv" &&
		sim --policy none --plot "$work/input.svg" && grep -q '<svg' "$work/input.svg" &&
		cmp samples/profiles/mixes.csv "$work/own.csv"
}

# refuses_in_little_memory MESSAGE HEADER ROW OPTION...: a file of 16 MB, with ROW over and over
# and its number in place of @. It goes after the last OPTION.
refuses_in_little_memory() (
	{ printf %b "$2" && seq -f "${3/@/%.0f}" 9999999; } | head -c 16000000 >"$work/large.csv"
	ulimit -c 0 -v 500000
	command=corralctl says 1 "$1" sim --policy none "${@:4}" "$work/large.csv"
)

large_files_are_refused_in_little_memory() {
	local profiles=(--workloads samples/profiles/mixes.csv --profiles)
	local traces=(--workloads samples/traces/mixes.csv --big 1 --small 1 --sf-traces)
	local workloads=(--profiles samples/profiles/synthetic.csv --workloads) commas
	printf -v commas ',%.0s' {1..500}
	head -c 16000000 /dev/zero | tr '\0' , >"$work/commas.csv"
	command=corralctl says 1 'longer than 1 MiB' sim --policy none "${profiles[@]}" "$work/commas.csv" &&
		refuses_in_little_memory 'this row has 501' 'BENCH,NR_WAYS,ipc,llcmpkc\n' "a$commas@" "${profiles[@]}" &&
		refuses_in_little_memory '1048576 rows' 'BENCH,NR_WAYS,ipc,llcmpkc\n' @ "${profiles[@]}" &&
		refuses_in_little_memory '65536 programs' 'bench,window,sf_observed\n' program_@,0,1 "${traces[@]}" &&
		refuses_in_little_memory '20000 workloads' 'mix,app\n' @,cache_mild "${workloads[@]}"
}

# agree TOLERANCE FILE FILE: both have NAME,SLOWDOWN for the same programs.
agree() {
	paste -d, "$2" "$3" |
		awk -F, -v limit="$1" '$1 != $3 || ($2 - $4) ^ 2 > limit ^ 2 { print; wrong = 1 } END { exit wrong || !NR }'
}

# predict PROFILES MIXES POLICY PEAK_MBPS [OPTION...]: by the simulator, and by tests/host/cache-model.
predict() {
	corralctl sim --profiles "$1" --workloads "$2" --policy "$3" ${4:+--bandwidth "$4"} "${@:5}" --json >"$work/report" &&
		jq -r '.workloads[].apps[] | "\(.name),\(.slowdown)"' "$work/report" >"$work/simulated" &&
		tests/host/cache-model "$1" ${4:+"$4"} <"$work/report" >"$work/recomputed"
}

# With no limit on bandwidth, and with one that matters.
matches_the_formulas() {
	predict samples/profiles/{synthetic,mixes}.csv "$1" '' && agree 0.002 "$work"/{simulated,recomputed} &&
		mv "$work"/{simulated,unlimited} &&
		predict samples/profiles/{synthetic,mixes}.csv "$1" 15000 && agree 0.002 "$work"/{simulated,recomputed} &&
		! agree 0.002 "$work"/{simulated,unlimited} >/dev/null
}

# matches_pbbcache FILE POLICY: the file's name gives the mixes, the streaming ways and the bandwidth.
# This also shows that cache-model is a true reference, to the digits that PBBCache prints.
matches_pbbcache() {
	[[ $1 =~ ^([a-z]+)-streaming([0-9]+)(-([0-9]+)mbps)?$ ]] || return
	local mixes=${BASH_REMATCH[1]} ways=${BASH_REMATCH[2]} peak=${BASH_REMATCH[4]}
	predict $data/metrics.csv "$data/mixes-$mixes.csv" "$2" "$peak" \
		--set streaming_threshold=14 --set "streaming_ways=$ways" &&
		grep "^[0-9]*,$2," "$data/reference/$1.csv" | cut -d, -f 4,7 >"$work/published" &&
		agree 0.002 "$work"/{simulated,published} && agree 0.00001 "$work"/{recomputed,published}
}

check "sim: the JSON has its keys" json_has_its_keys
check "sim: only the seed changes an online run" only_the_seed_changes_a_run
check "sim: mistakes are named" mistakes_are_named
check "sim: on traces, better estimates give more" better_estimates_give_more
check "sim: traces and profiles do not mix" traces_and_profiles_do_not_mix
check "sim: only the seed changes the requests" only_the_seed_changes_the_requests
check "sim: programs have options of their own" programs_have_options_of_their_own
check "sim: names are escaped, and no input is overwritten" names_and_inputs_are_safe
check "sim: a plot replaces a file, and does not write through it" a_plot_replaces_a_file_and_does_not_write_through_it
check "sim: large files are refused in little memory" large_files_are_refused_in_little_memory
for policy in none equal ucp lfoc; do
	check "sim: $policy matches a second implementation of the model" matches_the_formulas "$policy"
done
for case in small-streaming1{,-10000mbps}:{none,equal,ucp,lfoc} large-streaming2-76000mbps:{none,lfoc}; do
	name="sim: ${case#*:} matches PBBCache's ${case%:*}"
	if [[ -d $data ]]; then
		check "$name" matches_pbbcache "${case%:*}" "${case#*:}"
	else
		echo "ok - $name # SKIP $data is absent"
	fi
done
finish
