# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154 # main reads the lists, and names the kernels.
# The scenario with `git clone`, `make` and `sudo make install`, by an ordinary user.

INSTALL=(a_clone_names_the_missing_source an_interrupted_make_does_no_harm it_builds_and_installs
	the_extras_are_installed the_job_server_runs_a_job)
FIRST_BOOT=(the_boot_completes nothing_is_loaded the_service_can_be_enabled "${USE[@]}")
LAST_BOOT=(the_boot_completes the_configuration_is_back it_uninstalls_cleanly)

prefix=/usr/local
# A chroot runs on its host's kernel. Optimising the tools would take an emulated guest an hour.
make="make CARGO_PROFILE_RELEASE_OPT_LEVEL=0 ${CHROOTED:+KDIR=/lib/modules/$stock/build}"

# There is no network, so the crates come from the host.
provide_crates() {
	as_builder 'mkdir .cargo && tar -xf /mnt/share/vendor.tar -C .cargo'
	as_builder 'cat >.cargo/config.toml' <<-'END'
		source.crates-io.replace-with = "vendor"
		source.vendor.directory = ".cargo/vendor"
	END
}

a_clone_names_the_missing_source() {
	apt-get update
	apt_install bindgen cargo gcc git make rust-src rustfmt xz-utils "linux-headers-$stock" primecount-bin
	provide_crates
	as_builder "git config --global safe.directory /mnt/share/corral.git &&
		git clone file:///mnt/share/corral.git"
	! as_builder "cd corral && $make" 2>&1 | tee /root/make.log || fail "it built from no source"
	grep -F "run: sudo apt-get install $stock_source" /root/make.log
	apt_install "$stock_source"
}

an_interrupted_make_does_no_harm() {
	local build
	set -m
	setpriv --reuid=builder --regid=builder --init-groups --reset-env sh -c "cd ~/corral && $make" &
	build=$!
	set +m
	TIMEOUT_S=600 eventually compgen -G '/home/builder/.cache/corral/metadata-*/source'
	kill -KILL -- "-$build"
	is '' find /home/builder/.cache/corral -name '*.done'
}

it_builds_and_installs() {
	as_builder "cd corral && $make && sudo make install"
	modinfo -k "$stock" corral_elastic
	is '' find /home/builder -user root
	is '' as_builder 'git -C corral status --porcelain'
}

the_service_can_be_enabled() { systemctl enable --now corral.service; }

it_uninstalls_cleanly() {
	as_builder 'cd corral && sudo make uninstall'
	# The operator's own settings are kept.
	rm /etc/corral.toml
	rm -r /home/builder/{corral,.cache/corral}
	nothing_is_left
}
