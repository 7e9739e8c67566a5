#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The prolog and epilog, under Debian's Slurm. That needs TCP, which the debug kernel lacks.
# guest: --kernel stock
# tags: full
# shellcheck disable=SC2317 # Helpers take functions by name.
. tests/vm/lib.sh

TIMEOUT_S=120
SLURM=/tmp/slurm
SCOPE=/system.slice/node_slurmstepd.scope
export SLURM_CONF=$SLURM/slurm.conf

start_slurm() {
	mkdir -p "$SLURM"/{spool,state} "$CGROUPS/system.slice"
	cp packaging/slurm/{prolog,epilog} "$SLURM"
	cd "$SLURM"
	busybox ip link set lo up
	# With 127.0.0.1 alone, getaddrinfo says that there is no IPv4.
	busybox ip address add 127.0.0.2/8 dev lo
	busybox hostname node
	printf '%s\n' CgroupPlugin=cgroup/v2 IgnoreSystemd=yes >cgroup.conf
	cat >"$SLURM_CONF" <<-END
		ClusterName=test
		SlurmctldHost=node(127.0.0.1)
		AuthType=auth/none
		CredType=cred/none
		MailProg=/bin/true
		MessageTimeout=60
		ProctrackType=proctrack/cgroup
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU
		SchedulerParameters=batch_sched_delay=0
		SlurmdParameters=config_overrides
		Prolog=$SLURM/prolog
		Epilog=$SLURM/epilog
		StateSaveLocation=$SLURM/state
		SlurmdSpoolDir=$SLURM/spool
		NodeName=node NodeAddr=127.0.0.1 CPUs=2
		PartitionName=all Nodes=node Default=yes
	END
	slurmctld -D &
	slurmd -D &
	eventually is idle sinfo --noheader --format=%T
}

# The job writes its pid to a file, and then waits.
# shellcheck disable=SC2016 # For the job.
submit() { sbatch --parsable --wrap 'echo $$ >job-$SLURM_JOB_ID; exec sleep 1000'; }
job_state() { squeue --noheader --states=all --jobs="$1" --format=%T; }
applications() { corralctl status --json | jq -r '[.applications[].name] | sort | join(" ")'; }

test_each_job_is_an_application_while_it_runs() {
	local first second third
	start_slurm
	confine_to 0x2
	first=$(submit) second=$(submit)
	eventually test -s "job-$first" -a -s "job-$second"
	eventually is "$SCOPE/job_$first $SCOPE/job_$second" applications
	eventually is 1 cpus_of_all "$(<"job-$first")" "$(<"job-$second")"

	scancel "$first"
	eventually is "attach $SCOPE/job_$second" get rules

	# Corral is unloaded under a running job, and the node goes on without it.
	rmmod corral_test_chaos corral
	is 0-1 cpus_of "$(<"job-$second")"
	scancel "$second"
	third=$(sbatch --parsable --wrap true)
	eventually is COMPLETED job_state "$third"
	eventually is idle sinfo --noheader --format=%T
}

# script CONTEXT JOB
script() { env -i SLURM_SCRIPT_CONTEXT="$1_slurmd" SLURM_JOB_ID="$2" SLURMD_NODENAME=other "packaging/slurm/$1" 2>&1; }

test_trouble_is_logged_and_drains_no_node() {
	local said
	said=$(script prolog 7)
	[[ $said == *'job 7 has no cgroup'* ]]
	mkdir -p "$CGROUPS/system.slice/slurmstepd.scope"
	said=$(script prolog '7/*')
	[[ $said == *"not a job's number" ]]
	said=$(script epilog 7)
	[[ $said == 'corral: job 7: detach: '* ]]
	is '' get rules
	is '' script prolog 7
	is 'attach /system.slice/slurmstepd.scope/job_7' get rules
}

run_tests
