# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154 # main reads the lists, and names the kernels.
# The scenario with corral-dkms and corral-tools.

INSTALL=(they_install_without_the_kernel_source the_command_they_name_builds_the_modules
	the_extras_are_installed the_job_server_runs_a_job the_compiler_puts_beacons_in
	an_outside_plugin_builds another_series_is_skipped a_kernel_upgrade_survives_a_failed_build)
FIRST_BOOT=(the_boot_completes nothing_is_loaded the_outside_plugin_runs "${USE[@]}")
BOOT_WITHOUT_MODULES=(a_kernel_without_the_modules_boots)
LAST_BOOT=(the_boot_completes the_configuration_is_back dpkg_survives_a_compiler_error
	they_purge_cleanly)

prefix=/usr
has_modules() { modinfo -k "$1" corral_elastic &>/dev/null; }
dpkg_is_content() { is '' dpkg --audit; }

they_install_without_the_kernel_source() {
	apt-get update
	apt_install /mnt/share/*.deb "linux-headers-$stock" primecount-bin 2>&1 | tee /root/install.log
	dpkg_is_content
	! has_modules "$stock" || fail "modules were built from no source"
	grep -F "run: sudo apt-get install $stock_source" /root/install.log
}

the_command_they_name_builds_the_modules() {
	apt_install "$stock_source"
	has_modules "$stock"
	[[ $(modinfo -k "$stock" -F signer corral) == DKMS* ]] || fail "corral.ko is not signed"
	is '' find /lib/modules /usr/src/corral-* -name '*corral_test*' -o -path '*/rust/testbed'
}

the_compiler_puts_beacons_in() {
	apt_install clang-19
	echo 'double a[1 << 20];
		int main(int count, char **words) {
			for (int i = 0; i < 1 << 20; i++)
				a[i] += i;
			return a[count] != 1;
		}' | corral-cc -O2 --corral-train -x c -o /tmp/looping -
	CORRAL_BEACON_LOG=/tmp/loops /tmp/looping
	grep ' main stream ' /tmp/loops
}

an_outside_plugin_builds() {
	as_builder "cp -r /usr/share/corral/samples/partition mine && cd mine &&
		sed -i s/corral_partition/corral_mine/ Kbuild partition.rs && make ${CHROOTED:+KVER=$stock}"
	is corral modinfo -F depends /home/builder/mine/build/corral_mine.ko
}

another_series_is_skipped() {
	apt_install "linux-headers-$old" 2>&1 | tee /root/install.log
	dpkg_is_content
	grep "was skipped for module(s) corral" /root/install.log
	[[ ! -e /var/lib/corral-dkms/failed-$old.log ]] || fail "a build was tried"
}

# The pool lacks the source of this one.
a_kernel_upgrade_survives_a_failed_build() {
	apt_install "linux-image-$other" "linux-headers-$other"
	dpkg_is_content
	test -s "/boot/initrd.img-$other"
	grep 'run: sudo apt-get install linux-source' "/var/lib/corral-dkms/failed-$other.log"
	! has_modules "$other" || fail "modules were built from another kernel's source"
}

the_outside_plugin_runs() {
	modprobe corral
	insmod /home/builder/mine/build/corral_mine.ko
	is mine get plugin
	rmmod corral_mine corral
	rm -r /home/builder/mine
}

a_kernel_without_the_modules_boots() {
	is "$other" uname -r
	systemctl is-system-running --wait || true
	systemctl is-active multi-user.target lender.service
	is corral.service failed_units
	nothing_is_loaded
}

# The modules that were loaded at boot stay, for the purge to unload.
dpkg_survives_a_compiler_error() {
	echo '#error broken on purpose' | tee -a /usr/src/corral-*/rust/shim/*.[ch]
	dpkg-reconfigure corral-dkms
	grep 'broken on purpose' "/var/lib/corral-dkms/failed-$stock.log"
	/etc/kernel/postinst.d/dkms "$stock"
	dpkg_is_content
	! has_modules "$stock" || fail "the broken source was built"
}

they_purge_cleanly() {
	apt-get purge --yes corral-dkms corral-tools
	is '' dkms status
	nothing_is_left
}
