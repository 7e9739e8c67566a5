#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# What takes a second user, and so cannot be in tests/host/jobs.sh with the other tests of corral-jobs.
# seconds: 2
# shellcheck disable=SC2317 # Helpers take functions by name.
. tests/vm/lib.sh

SOCKET=/tmp/jobs.sock

# The refusal comes before any request.
first_answer() {
	# shellcheck disable=SC2016 # This is Perl.
	as_nobody perl -MIO::Socket::UNIX -e 'print scalar readline IO::Socket::UNIX->new($ARGV[0])' $SOCKET | jq -r .error
}

test_another_user_is_refused_whatever_the_sockets_mode() {
	spawn _ corral-jobs serve $SOCKET --threads 1 fib=/opt/corral/bin/job-fib.so
	eventually is 55 corral-jobs submit $SOCKET fib 10
	chmod 777 $SOCKET
	is forbidden first_answer
}

run_tests
