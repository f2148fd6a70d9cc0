package agent

import "golang.org/x/sys/unix"

// hideFromOtherProcesses closes this process's memory, variables and mounts to others of the same user.
func hideFromOtherProcesses() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
