//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

var accepted = call.Outcome{Status: http.StatusAccepted}

func onDeployment(fn *v1.Function) *v1.Function {
	fn.Spec.Executor = v1.ExecutorDeployment
	return fn
}

func awaitEvent(s *sandbox.Sandbox, fn *v1.Function, reason string) {
	s.Await("the event "+reason+" of "+fn.Name, func() error {
		if events := s.MustKubectl("events", "--for", "function/"+fn.Name); !strings.Contains(events, reason) {
			return errors.New(events)
		}
		return nil
	})
}

// Each function replies at once, and tells the ledger 15 s later. That is longer than a pod took to go when it
// waited only for connections.
func TestWorkAfterAReplyOutlivesThePodsRemoval(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	ledger := build.Container("ledger", s.AppImage())
	ledger.Spec.Scaling = v1.Scaling{MinPods: 1, MaxPods: new(int32(1))}
	s.Deploy(ledger, build.Environment(v1.RuntimeNode, 2), build.Environment(v1.RuntimePython, 1))
	book := call.Request{Address: net.JoinHostPort(s.AwaitPods(cluster.OfFunction(ledger.Name), 1)[0].Status.PodIP, "8080")}

	const job = `const job = () => new Promise((r) => setTimeout(r, 15000)).then(() => fetch(process.env.LEDGER, { method: "POST", body: process.env.NAME }));`
	functions := []*v1.Function{
		build.Node("idle", job+`export default (req, res) => { job(); res.writeHead(202).end(); };`),
		build.Node("restarted", job+`export default { fetch(request, env, context) { context.waitUntil(job()); return new Response(null, { status: 202 }); } };`),
		onDeployment(build.Python("thread", `import os, threading, urllib.request
def handler(request):
    threading.Timer(15, urllib.request.urlopen, [os.environ["LEDGER"], os.environ["NAME"].encode()]).start()
    return None, 202`)),
		build.Container("image", s.AppImage()),
	}
	want := map[string]int{}
	for _, fn := range functions {
		fn.Spec.Env = []corev1.EnvVar{{Name: "LEDGER", Value: "http://" + book.Address + "/count"}, {Name: "NAME", Value: fn.Name}}
		if want[fn.Name], fn.Spec.Timeout = 1, "20s"; fn.Name != "restarted" {
			fn.Spec.Scaling.IdleTimeout = "1s"
		}
		s.Deploy(build.Cold(fn))
		s.Expect(s.Route(fn).Post("/later?ms=15000", fn.Name), accepted)
		s.Update(fn, func() { fn.Annotations = map[string]string{stoke.RestartedAtAnnotationKey: "now"} })
	}
	s.Await("every job", func() error {
		var got map[string]int
		s.Decode(book.Get("/count").Do(t.Context()), &got)
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
	for _, name := range []string{"idle", "thread", "image"} {
		s.AwaitPods(cluster.OfFunction(name), 0)
	}
}

func TestTaskThatIsCutGivesAnEvent(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	fn := build.Cold(build.Node("endless", `export default { fetch(request, env, context) {
		context.waitUntil(new Promise((resolve) => setTimeout(resolve, 3600000)));
		return new Response(null, { status: 202 });
	} };`))
	fn.Spec.Timeout, fn.Spec.Scaling.IdleTimeout = "2s", "1s"
	s.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	s.Expect(s.Route(fn), accepted)
	awaitEvent(s, fn, v1.ReasonWorkCut)
}

func TestPodThatHangsIsReplaced(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	// Both block without using the CPU that the other tests need.
	const node = `export default (req) => {
		Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, { "/hang": Infinity, "/slow": 2500 }[req.url] ?? 0);
		return process.env.HOSTNAME;
	};`
	const python = `import os, time
async def handler(request):
    time.sleep({"/hang": 1e6, "/slow": 2.5}.get(request.path, 0))
    return os.environ["HOSTNAME"]`
	image, err := s.Cluster.RuntimeImage(t.Context(), v1.RuntimeNode)
	s.Must(err)
	contained := build.Container("image", image)
	contained.Spec.Pod.RunAsUser = new(int64(1000))
	contained.Spec.Command = []string{"node", "-e", strings.Replace(node, "export default", "const answer =", 1) +
		`require("http").createServer((req, res) => res.end(answer(req))).listen(process.env.PORT);`}
	s.Deploy(build.Environment(v1.RuntimeNode, 1), build.Environment(v1.RuntimePython, 1))

	for _, fn := range []*v1.Function{build.Node("pooled", node), onDeployment(build.Python("deployed", python)), contained} {
		t.Run(fn.Name, func(t *testing.T) {
			t.Parallel()
			s := s.For(t)
			fn.Spec.Timeout, fn.Spec.Scaling.MaxPods = "4s", new(int32(1))
			s.Deploy(fn)
			request := s.Route(fn)
			first := call.OK(s.AwaitPods(cluster.OfFunction(fn.Name), 1)[0].Name)
			for range 4 {
				s.Expect(request.Get("/slow"), first)
			}

			s.Expect(request.Get("/hang"), call.Refused(http.StatusGatewayTimeout, "timeout"))
			s.Await("a new pod to answer", func() error {
				if reply := request.Do(t.Context()); !reply.Succeeded() {
					return errors.New(reply.String())
				}
				return nil
			})
			s.AwaitGone(&corev1.Pod{ObjectMeta: s.Named(first.Body)})
			s.AwaitState(fn, true, func() any {
				return fn.Status.LastFailure != nil && fn.Status.LastFailure.Reason == v1.ReasonUnresponsive
			})
			awaitEvent(s, fn, v1.ReasonUnresponsive)
		})
	}
}

func TestVariablesThatAnInterpreterReadsAtItsStart(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), build.Environment(v1.RuntimePython, 1))
	for _, executor := range []v1.Executor{v1.ExecutorPool, v1.ExecutorDeployment} {
		node := build.Node("node-"+string(executor), `export default () => globalThis.preloaded + " " + process.env.NODE_ENV;`)
		node.Spec.Source.Inline["preload.cjs"] = `globalThis.preloaded = "preloaded";`
		node.Spec.Env = []corev1.EnvVar{{Name: "NODE_OPTIONS", Value: "--require ./preload.cjs"}}
		python := build.Python("python-"+string(executor), "import extra\ndef handler(request): return extra.WORD")
		python.Spec.Source.Inline["lib/extra.py"] = `WORD = "found"`
		python.Spec.Env = []corev1.EnvVar{{Name: "PYTHONPATH", Value: "lib"}}
		node.Spec.Executor, python.Spec.Executor = executor, executor
		s.Deploy(node, python)
		s.Expect(s.Route(node), call.OK("preloaded production"))
		s.Expect(s.Route(python), call.OK("found"))
	}
}
