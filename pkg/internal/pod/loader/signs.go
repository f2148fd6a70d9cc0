package loader

import (
	"context"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/sockets"
)

const (
	signsInterval = time.Second

	// idleTicks is the CPU time, out of 100 clock ticks per interval, that an idle runtime may use for housekeeping.
	idleTicks = 2
)

// WatchSigns reports signs of work in a program that has no loader inside it, until ctx ends. Only two signs are visible
// from outside: CPU use by the other processes in proc, and outgoing connections from the pod.
func WatchSigns(ctx context.Context, proc fs.FS, report func(Work)) {
	for last, ticks := cpuTicks(proc), time.Tick(signsInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := cpuTicks(proc)
		// The sum falls when a process ends, which is a sign of work too.
		report(Work{IsQuiet: now >= last && now-last <= idleTicks && !sockets.HasOutgoing(proc)})
		last = now
	}
}

// cpuTicks sums the time that every process but this one has run.
func cpuTicks(proc fs.FS) (sum int64) {
	const userColumn, systemColumn = 11, 12
	files, _ := fs.Glob(proc, "[0-9]*/stat") // It fails only for a malformed pattern.
	for _, file := range files {
		stat, err := fs.ReadFile(proc, file)
		// The columns follow the program's name, which is in brackets and may have spaces.
		columns := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if err != nil || len(columns) <= systemColumn || file == strconv.Itoa(os.Getpid())+"/stat" {
			continue
		}
		for _, column := range columns[userColumn : systemColumn+1] {
			ticks, _ := strconv.ParseInt(column, 10, 64) // The kernel writes no other form.
			sum += ticks
		}
	}
	return sum
}
