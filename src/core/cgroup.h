/* The limit that Linux's control groups, and so containers, put on this process's CPU time. */
#pragma once

/* The tightest quota of the process's cgroups and their ancestors, in CPUs, rounded up. Both
 * versions of cgroups count. INT_MAX if there is none, or none can be read. */
int hri_cgroup_cpus(void);
