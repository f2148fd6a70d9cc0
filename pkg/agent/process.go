package agent

import (
	"io/fs"
	"slices"
	"sync/atomic"

	"stoke.dev/stoke/pkg/internal/pod/sockets"
)

// process is the process that listens on a port of the pod. It is identified by its listening sockets, which change when
// it restarts.
type process struct {
	proc    fs.FS
	port    int
	sockets []string

	// descriptor is where in proc one of the sockets was last seen open.
	descriptor atomic.Pointer[string]
}

// isListening reports whether the process still listens on its port. It may be called on nil. It checks the remembered
// descriptor first, because the kernel takes many milliseconds to list all sockets.
func (p *process) isListening() bool {
	if p == nil {
		return false
	}
	if known := p.descriptor.Load(); known != nil && p.isOwn(*known) {
		return true
	}
	if !slices.ContainsFunc(sockets.Listeners(p.proc, p.port), func(socket string) bool { return slices.Contains(p.sockets, socket) }) {
		return false
	}
	descriptors, _ := fs.Glob(p.proc, "[0-9]*/fd/*") // It fails only for a malformed pattern.
	if i := slices.IndexFunc(descriptors, p.isOwn); i >= 0 {
		p.descriptor.Store(&descriptors[i])
	}
	return true
}

func (p *process) isOwn(descriptor string) bool {
	target, err := fs.ReadLink(p.proc, descriptor)
	return err == nil && slices.Contains(p.sockets, target)
}
