#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The checks of tools/vm/run and its machines.
# needs: stock
# seconds: 55
exec tools/vm/selftest
