# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The operators of the soak, who all work at once. Each function is one step on `$plugin`.
# shellcheck disable=SC2154 # The caller sets round, plugin and witnesses.

OPERATORS=(switch reload attach hotplug)

one_of() { pick=${*:RANDOM % $# + 1:1}; }

# A write may lose a race with another operator, and be refused.
try_to_put() { put "$@" 2>/dev/null || true; }

step_switch() {
	one_of "$plugin" "$plugin" test_chaos none
	try_to_put plugin "$pick"
	one_of random threads
	put plugins/test_chaos/mode "$pick"
	one_of equal scaf deq drep deadline
	[[ $plugin != elastic ]] || try_to_put plugins/elastic/split "$pick"
	nap "0.$((RANDOM % 10))"
}

step_reload() {
	rmmod "corral_$plugin"
	modprobe "corral_$plugin"
	nap "$((RANDOM % 3)).5"
}

step_attach() {
	local file
	one_of attach borrow exclude detach detach
	file=$pick
	one_of '/test/*' /test /test/stress "${witnesses[@]}" "$stressor" "$needy"
	try_to_put "$file" "$pick"
	one_of attached attached all
	put scope "$pick"
	nap "0.$((RANDOM % 4))"
}

step_hotplug() {
	local cpu cpus=$((RANDOM % 3 + 1))
	# A whole cache, which is also all the small cores. The recorder cannot do without those.
	[[ $plugin == recorder ]] || ((RANDOM % 3)) || cpus='2 3'
	for cpu in $cpus; do set_online "$cpu" 0; done
	nap "0.$((RANDOM % 10))"
	for cpu in $cpus; do set_online "$cpu" 1; done
	nap "0.$((RANDOM % 10))"
}

# operate_for SECONDS: thaws the tasks for that long. Each operator takes at least one step, and
# ends its last with the tasks frozen again.
operate_for() {
	local operator pids=() pid steps
	rm -f /tmp/turn-is-over
	set_frozen 0
	for operator in "${OPERATORS[@]}"; do
		(
			: >>"/tmp/steps.$operator"
			steps=$(<"/tmp/steps.$operator")
			RANDOM=$((round * 10000 + ${#steps} + ${#pids[@]}))
			while :; do
				"step_$operator"
				printf . >>"/tmp/steps.$operator"
				[[ ! -e /tmp/turn-is-over ]] || break
			done
		) &
		pids+=($!)
	done
	nap "$1"
	: >/tmp/turn-is-over
	set_frozen 1
	for pid in "${pids[@]}"; do wait "$pid"; done
}

# How many steps each operator has taken so far.
operations() {
	local operator steps
	for operator in "${OPERATORS[@]}"; do
		steps=$(<"/tmp/steps.$operator")
		printf '%s %s ' "${#steps}" "$operator"
	done
}
