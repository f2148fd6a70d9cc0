package loader

import (
	"fmt"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
)

func TestSignsOfWork(t *testing.T) {
	const listener = "0: 00000000:1F4C 00000000:0000 0A 0:0 0:0 0 0 0 5\n"
	steps := []struct {
		name   string
		ticks  int
		socket string
	}{
		{"housekeeping", 102, ""},
		{"computing", 150, ""},
		{"the kubelet's hook", 150, "0500F40A:1F4C 0100F40A:C350 01"},
		{"a connection within the pod", 150, "0100007F:C350 0100007F:1F4E 01"},
		{"a connection to a database", 150, "0500F40A:C350 0900F40A:1538 01"},
		{"a child that has ended", 90, ""},
	}
	synctest.Test(t, func(t *testing.T) {
		proc, quiet, done := fstest.MapFS{}, []string{}, make(chan struct{})
		set := func(ticks int, socket string) {
			proc["999999999/stat"] = &fstest.MapFile{Data: fmt.Appendf(nil, "7 (my app) 1) S 1 1 1 0 -1 0 0 0 0 0 %d 0 0 0", ticks)}
			proc["net/tcp"] = &fstest.MapFile{Data: []byte(listener + "1: " + socket + " 0:0 0:0 0 0 0 7\n")}
		}
		set(100, "")
		next := 0
		go WatchSigns(t.Context(), proc, func(work Work) {
			if next > 0 && work.IsQuiet {
				quiet = append(quiet, steps[next-1].name)
			}
			if next == len(steps) {
				close(done)
				return
			}
			set(steps[next].ticks, steps[next].socket)
			next++
		})
		<-done
		if diff := cmp.Diff([]string{"housekeeping", "the kubelet's hook", "a connection within the pod"}, quiet); diff != "" {
			t.Errorf("What is quiet (-want +got):\n%s", diff)
		}
	})
}
