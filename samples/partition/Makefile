# SPDX-License-Identifier: GPL-2.0
# Builds the plugin into build/. CORRAL is the folder that holds corral.ko.

CORRAL ?= ../../build/modules
corral := $(abspath $(CORRAL))

.PHONY: modules clean

modules:
	@test -e $(corral)/libcorral.rmeta || \
		{ echo 'no build of Corral in $(corral); set CORRAL to the folder with corral.ko' >&2; exit 1; }
	$(MAKE) -C $(corral)/kernel M=$(CURDIR) MO=$(CURDIR)/build \
		CORRAL=$(corral) KBUILD_EXTRA_SYMBOLS=$(corral)/Module.symvers modules

clean:
	rm -rf build
