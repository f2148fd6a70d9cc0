//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The test in this file starts pods as fast as a node can and would starve any other, so it does not call t.Parallel.

func TestAHundredWakesRunEachPostOnce(t *testing.T) {
	skipIfShort(t)
	const sleepers, wakesEach = 10, 10
	s := sandbox.New(t)
	ledger := build.Container("ledger", s.AppImage())
	ledger.Spec.Scaling = v1.Scaling{MinPods: 1, MaxPods: new(int32(1))}
	s.Deploy(ledger)
	book := call.Request{Address: net.JoinHostPort(s.AwaitPods(cluster.OfFunction(ledger.Name), 1)[0].Status.PodIP, "8080")}
	env := []corev1.EnvVar{{Name: "LEDGER", Value: "http://" + book.Address + "/count"}}

	pods, want := s.WatchPods(""), map[string]int{}
	var callers errgroup.Group
	for i := range sleepers {
		name := fmt.Sprint("sleeper-", i)
		var target cluster.Object
		if i%2 == 0 {
			fn := build.Cold(build.Container(name, s.AppImage()))
			// An image's pod stays for the timeout after its last call.
			fn.Spec.Env, fn.Spec.Timeout, fn.Spec.Scaling.IdleTimeout = env, "5s", "1s"
			target = fn
		} else {
			app := build.Deployment(name+"-app", 0, s.AppImage())
			app.Spec.Template.Spec.Containers[0].Env = env
			s.Create(app)
			target = build.Sleeper(name, "Deployment", app.Name, "1s")
		}
		s.Deploy(target)
		request := s.Route(target)
		var posts []call.Request
		for wake := range wakesEach {
			entry := fmt.Sprint(name, " wake ", wake)
			posts, want[entry] = append(posts, request.Post("/count", entry)), 1
		}
		callers.Go(func() error { return wakeWithEach(t.Context(), pods, posts) })
	}
	s.Must(callers.Wait())

	var got map[string]int
	s.Decode(book.Get("/count").Do(t.Context()), &got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("The runs of each POST (-want +got):\n%s", diff)
	}
}

// wakeWithEach sends each call once the pod that answered the last has stopped, so that it needs a new one.
func wakeWithEach(ctx context.Context, pods *sandbox.PodWatcher, posts []call.Request) error {
	used := sets.New[string]()
	for _, post := range posts {
		var got report
		reply := post.Do(ctx)
		if !reply.Succeeded() || json.Unmarshal([]byte(reply.Body), &got) != nil || used.Has(got.Pod) {
			return fmt.Errorf("the reply to %q is %v, want a 200 from a new pod", post.Body, reply)
		}
		used.Insert(got.Pod)
		if err := cluster.Await(ctx, got.Pod+" to stop", func() error {
			if !slices.ContainsFunc(pods.Seen(), func(pod corev1.Pod) bool { return pod.Name == got.Pod && hasStopped(pod) }) {
				return errors.New("it is running")
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func hasStopped(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
