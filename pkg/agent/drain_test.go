package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/loader"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	callTimeout = time.Minute

	listener         = "0: 00000000:22B8 00000000:0000 0A 00000000:00000000 0:0 0 0 0 5\n"
	caller           = "1: 0500F40A:22B8 0600F40A:C350 01 00000000:00000000 0:0 0 0 0 7\n"
	abandonedRequest = "2: 0500F40A:22B8 0600F40A:C351 08 00000000:0000004F 0:0 0 0 0 0\n"
)

// network is a pod's /proc/net.
type network struct {
	mu       sync.Mutex
	accepted int
	sockets  string
}

func (n *network) Open(name string) (fs.File, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return fstest.MapFS{"net/tcp": {Data: []byte(listener + n.sockets)}, "net/snmp": {Data: fmt.Appendf(nil, "Tcp: PassiveOpens\nTcp: %d\n", n.accepted)}}.Open(name)
}

// connect takes one more connection, and leaves the given ones open.
func (n *network) connect(sockets string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.accepted++
	n.sockets = sockets
}

// serve loads a function, and returns a function that gives the watchdog's verdict, if it has one.
func (f *fixture) serve(probe func(context.Context)) (*network, func() error) {
	n := &network{accepted: 5}
	f.pod.activity.proc, f.pod.terminationLog = n, filepath.Join(f.t.TempDir(), "log")
	f.warm()
	r := request("fn")
	r.CallTimeout = callTimeout
	f.load(r, nil)
	verdict := make(chan error, 1)
	go func() { verdict <- f.pod.watchForHang(f.t.Context(), probe) }()
	return n, func() error {
		synctest.Wait()
		if len(verdict) == 0 {
			return nil
		}
		return <-verdict
	}
}

func (f *fixture) timeDrain() time.Duration {
	start := time.Now()
	f.pod.drain(func() bool { return false })
	return time.Since(start)
}

func answerAtOnce(context.Context)    {}
func neverAnswer(ctx context.Context) { <-ctx.Done() }

func TestDrainWaitsForWork(t *testing.T) {
	report := func(f *fixture, after time.Duration, work loader.Work) {
		time.AfterFunc(after, func() { f.runtime.work <- work })
	}
	for name, test := range map[string]struct {
		before func(*fixture, *network)
		want   time.Duration
	}{
		"not in a pod that was never called": {func(*fixture, *network) {}, 0},
		"nor for the agent's own connections": {func(f *fixture, n *network) {
			n.connect("")
			f.pod.activity.own.Add(1)
		}, 0},
		"for the timeout, if nothing says that there is none": {func(_ *fixture, n *network) { n.connect("") }, callTimeout},
		"counted from the last call": {func(_ *fixture, n *network) {
			n.connect("")
			time.Sleep(10*sampleInterval + time.Second)
		}, callTimeout - 8*sampleInterval - time.Second},
		"which may have come on an old connection": {func(_ *fixture, n *network) {
			n.connect(caller)
			time.Sleep(time.Hour)
		}, callTimeout},
		"so an idle pod goes at once": {func(f *fixture, n *network) {
			f.runtime.work = nil
			n.connect("")
			time.Sleep(2 * callTimeout)
		}, 0},
		"until the loader has none": {func(f *fixture, n *network) {
			n.connect("")
			report(f, 0, loader.Work{})
			report(f, 10*time.Second, loader.Work{IsIdle: true})
		}, 10 * time.Second},
		"and beyond the timeout for a task": {func(f *fixture, n *network) {
			n.connect("")
			time.Sleep(2 * callTimeout)
			f.runtime.fingerprint = "node"
			report(f, time.Millisecond, loader.Work{Tasks: 1})
			report(f, 90*time.Second, loader.Work{})
		}, 90 * time.Second},
		"a quiet program with a long timeout gets a minute": {func(f *fixture, n *network) {
			f.runtime.work, f.pod.callTimeout = nil, time.Hour
			n.connect("")
		}, maxQuiet},
		"and one with a connection all of its timeout": {func(f *fixture, n *network) {
			f.runtime.work, f.pod.callTimeout = nil, time.Hour
			n.connect("1: 0500F40A:C350 0900F40A:1538 01 0:0 0:0 0 0 0 7\n")
		}, time.Hour},
		"but not for a runtime that has gone": {func(f *fixture, n *network) {
			n.connect("")
			time.AfterFunc(time.Second, func() { close(f.runtime.done) })
			f.exit = func() {}
		}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withPod(t, func(t *testing.T, f *fixture) {
				n, _ := f.serve(answerAtOnce)
				test.before(f, n)
				check(t, "The drain", test.want, f.timeDrain())
			})
		})
	}
}

func TestTasksAreOnRecordWhileTheyCouldBeCut(t *testing.T) {
	withPod(t, func(t *testing.T, f *fixture) {
		n, _ := f.serve(answerAtOnce)
		n.connect("")
		go f.timeDrain()
		f.runtime.work <- loader.Work{Tasks: 2}
		synctest.Wait()
		var got claim.Failure
		check(t, "Unmarshal()", nil, json.Unmarshal(testutil.Must(os.ReadFile(f.pod.terminationLog)), &got))
		check(t, "The cause", claim.CauseCut, got.Cause)

		f.runtime.work <- loader.Work{IsIdle: true}
		synctest.Wait()
		check(t, "The record once they are done", "", string(testutil.Must(os.ReadFile(f.pod.terminationLog))))
	})
}

func TestWatchdog(t *testing.T) {
	for name, test := range map[string]struct {
		probe       func(context.Context)
		fingerprint string
		sockets     string
		want        bool
	}{
		"calls wait in vain":                             {neverAnswer, "", abandonedRequest, true},
		"beside a loader's WebSocket":                    {neverAnswer, "node", caller + abandonedRequest, true},
		"beside the stream of a program with one thread": {neverAnswer, "", caller + abandonedRequest, false},
		"a loader is silent, and serves nobody":          {neverAnswer, "node", "", true},
		"it is busy with a stream":                       {neverAnswer, "node", caller, false},
		"a server that has never answered a probe":       {neverAnswer, "", "", false},
		"each call computes for its whole timeout":       {func(ctx context.Context) { sleep(ctx, callTimeout) }, "node", caller + abandonedRequest, false},
		"a caller has given up on a server that runs":    {answerAtOnce, "node", abandonedRequest, false},
	} {
		t.Run(name, func(t *testing.T) {
			withPod(t, func(t *testing.T, f *fixture) {
				f.runtime.fingerprint = test.fingerprint
				n, verdict := f.serve(test.probe)
				n.connect(test.sockets)
				time.Sleep(callTimeout + sampleInterval)
				check(t, "The verdict within the timeout", nil, verdict())
				time.Sleep(10 * callTimeout)
				failure, hangs := errors.AsType[*failureError](verdict())
				if hangs != test.want || hangs && failure.Cause != claim.CauseHang {
					t.Errorf("watchForHang() = %v, want a hang to be %t", failure, test.want)
				}
			})
		})
	}
}

func TestQueueOfSlowCallsIsNoHang(t *testing.T) {
	withPod(t, func(t *testing.T, f *fixture) {
		f.runtime.fingerprint = "node"
		n, verdict := f.serve(neverAnswer)
		for inode := range 10 {
			n.connect(fmt.Sprintf("1: 0500F40A:22B8 0600F40A:C350 08 0:1 0:0 0 0 0 %d\n", 10+inode) + abandonedRequest)
			time.Sleep(callTimeout)
		}
		check(t, "The verdict", nil, verdict())
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
