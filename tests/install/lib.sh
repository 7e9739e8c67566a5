# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the host's scripts of the install test share. They run in the checkout.
# shellcheck source=tools/vm/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/vm/lib.sh"

work=build/install
# The guest's /mnt/share.
share=$work/share
