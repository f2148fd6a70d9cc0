package agent

import "golang.org/x/sys/unix"

// hideFromOtherProcesses stops other processes of the same user from reading this one's memory, environment and mounts.
func hideFromOtherProcesses() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
