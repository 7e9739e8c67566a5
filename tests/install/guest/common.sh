# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154 # The scenarios read the list, and set `prefix`.
# The checks that hold however Corral was installed.

USE=(the_plugin_loads_and_sysfs_configures_it primecount_counts_right_under_the_preload
	the_lender_lends_its_core_and_gets_it_back a_unit_is_attached_before_it_starts the_configuration_is_saved)

TIMEOUT_S=600
LENDER=/system.slice/lender.service

apt_install() { apt-get install --yes --no-install-recommends "$@"; }
as_builder() { runuser --login builder --command "$1"; }
failed_units() { systemctl list-units --failed --plain --no-legend | cut -d ' ' -f 1; }
nothing_is_loaded() { is '' find /sys/module -maxdepth 1 -name 'corral*'; }

the_boot_completes() {
	is "$stock" uname -r
	systemctl is-system-running --wait || fail "failed: $(failed_units)"
}

the_extras_are_installed() {
	corralctl apply --check
	systemd-analyze verify --man=no corral.service
	udevadm verify "$prefix/lib/udev/rules.d/60-corral.rules"
	bash -n "$prefix/share/bash-completion/completions/corralctl"
	ls "$prefix"/share/{man/man1/corralctl.1*,man/man5/corral.toml.5*,corral/slurm/{pro,epi}log} \
		"$prefix"/share/{zsh/*/_corralctl,fish/vendor_completions.d/corralctl.fish}
	echo '#include <corral.h>
		int main(void) { return 0; }' | gcc -x c -o /tmp/client - -Wl,--no-as-needed -lcorral
	/tmp/client
}

the_job_server_runs_a_job() {
	local server
	echo '#include <corral_steal.h>
		#include <stdio.h>
		static void twice(void *n) { *(int *)n *= 2; }
		int corral_job(const char *input, char *output, size_t size) {
			struct corral_frame frame = CORRAL_FRAME_INIT;
			int n = *input - 48;
			corral_spawn(&frame, twice, &n);
			corral_sync(&frame);
			return snprintf(output, size, "%d", n) < 0;
		}' | gcc -x c -shared -fPIC -o /tmp/twice.so - -lcorral_steal
	spawn server corral-jobs serve /tmp/jobs.sock twice=/tmp/twice.so &>/tmp/jobs.log
	# shellcheck disable=SC2064 # The variable is gone by then.
	trap "kill $server" EXIT
	eventually is 14 corral-jobs submit /tmp/jobs.sock twice 7
}

# A service that compresses what it is sent, and is idle otherwise.
start_lender() {
	mkfifo /var/lib/lender
	cat >/etc/systemd/system/lender.service <<-'END'
		[Service]
		ExecStart=sh -c 'while :; do gzip </var/lib/lender >/dev/null; done'
		[Install]
		WantedBy=multi-user.target
	END
	systemctl enable --now lender.service
}

the_plugin_loads_and_sysfs_configures_it() {
	start_lender
	modprobe corral_elastic
	put attach "$LENDER"
	put self_attach 1
	put plugins/elastic/period_ms 40
	the_configuration_is_back
}

the_configuration_is_back() {
	is elastic get plugin
	is running get state
	is 1 get self_attach
	is 40 get plugins/elastic/period_ms
	grep -F "$LENDER" "$SYS/rules"
	eventually at_least 1 managed
	is 666 stat -c %a /dev/corral
}

# There are 4,118,054,813 primes below 10^11.
primecount_counts_right_under_the_preload() {
	is 4118054813 as_nobody corralctl run -- primecount --legendre 1e11
}

has_target() { [[ $(corralctl status --json) =~ \"thread_target\":\ ?$1[,}] ]]; }

# The number of CPUs on which some thread of a process may run.
cpu_count_of() {
	local task own mask=0 count=0
	for task in "/proc/$1"/task/*; do
		own=$(cpu_mask_of "${task##*/}") || continue
		mask=$((mask | own))
	done
	for (( ; mask; mask >>= 1)); do
		count=$((count + (mask & 1)))
	done
	echo "$count"
}

# borrows PID COUNT: the process has that thread target, and that many CPUs.
borrows() { has_target "$2" && is "$2" cpu_count_of "$1"; }

the_lender_lends_its_core_and_gets_it_back() {
	local borrower feeder
	spawn borrower corralctl run -- primecount --legendre 1e16 &>/dev/null
	# shellcheck disable=SC2064 # The variables are gone by then.
	trap "kill $borrower" EXIT
	eventually borrows "$borrower" "$(nproc)"
	spawn feeder timeout "$TIMEOUT_S" dd if=/dev/urandom of=/var/lib/lender bs=1M &>/dev/null
	eventually borrows "$borrower" "$(($(nproc) - 1))"
	kill "$feeder"
	eventually borrows "$borrower" "$(nproc)"
}

is_listed() { [[ $(corralctl status --json) == *"$1"* ]]; }

a_unit_is_attached_before_it_starts() {
	printf '%s\n' '[Service]' 'Slice=batch-night.slice' 'ExecStart=sleep infinity' \
		>/etc/systemd/system/late.service
	systemctl daemon-reload
	corralctl attach late.service
	grep -F /batch.slice/batch-night.slice/late.service "$SYS/rules"
	systemctl start late.service
	eventually is_listed late.service
	corralctl detach late
	! is_listed late.service || fail "it is still attached"
}

the_configuration_is_saved() {
	corralctl config >/tmp/corral.toml
	cp /tmp/corral.toml /etc/corral.toml
	systemctl is-enabled corral.service
}

nothing_is_left() {
	nothing_is_loaded
	is '' find / -xdev -iname '*corral*'
	! grep -l corral /lib/modules/*/modules.dep /etc/ld.so.cache || fail "these still list it"
	is '' systemctl list-units --all --no-legend 'corral*'
}
