//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

// talkerCode runs under a loader and under plain node alike.
const talkerCode = `
if (process.env.BROKEN) { console.log("about to fail"); throw new Error("no database"); }
process.on("SIGTERM", () => { console.log("goodbye"); process.exit(0); });
process.getBuiltinModule("http").createServer((req, res) => {
	const [, verb, from, to] = req.url.split("/");
	if (verb === "count") for (let n = Number(from); n <= to; n++) console.log("line " + n);
	if (verb === "flood") return void process.stdout.write(("x".repeat(1000) + "\n").repeat(40000), () => res.end("done"));
	if (verb === "crash") setTimeout(() => { throw new Error("last words " + from); }, 50);
	if (verb === "odd") {
		console.log("whole " + "y".repeat(200000) + " end");
		console.log("huge " + "é".repeat(1000000));
		process.stdout.write(Buffer.from([98, 105, 110, 0, 0xff, 0xfe, 27, 91, 50, 74, 13, 7, 33, 10]));
		console.log("2099-01-01T00:00:00Z forged");
		console.log("after");
	}
	res.end("done");
}).listen(process.env.PORT);`

func talker(name string, executor v1.Executor) *v1.Function {
	fn := build.Node(name, talkerCode)
	if executor == v1.ExecutorContainer {
		fn = build.Container(name, os.Getenv("KO_DOCKER_REPO")+"/node:latest")
		fn.Spec.Command, fn.Spec.Pod.RunAsUser, fn.Spec.Timeout = []string{"node", "-e", talkerCode}, new(int64(1000)), "3s"
	}
	fn.Spec.Executor = executor
	return fn
}

func numbered(from, to int) (lines []string) {
	for n := from; n <= to; n++ {
		lines = append(lines, fmt.Sprint("line ", n))
	}
	return lines
}

func (d *developer) count(request call.Request, from, to int) {
	d.t.Helper()
	d.Expect(request.Get(fmt.Sprint("/count/", from, "/", to)), call.OK("done"))
}

func (d *developer) logs(args ...string) []string {
	d.t.Helper()
	return strings.FieldsFunc(d.stoke(0, "", append([]string{"logs", "--prefix=false"}, args...)...), func(r rune) bool { return r == '\n' })
}

func (d *developer) wantLines(what string, want, got []string) {
	d.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		d.t.Errorf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// awaitLines allows for the moment that a pod's last lines take to reach the store.
func (d *developer) awaitLines(want []string, args ...string) {
	d.t.Helper()
	d.Await(fmt.Sprint("the lines of stoke logs ", args), func() error {
		if diff := cmp.Diff(want, d.logs(args...)); diff != "" {
			return fmt.Errorf("(-want +got):\n%.3000s", diff)
		}
		return nil
	})
}

func (d *developer) awaitLogged(text string, args ...string) (lines []string) {
	d.t.Helper()
	d.Await(fmt.Sprintf("%q in the log", text), func() error {
		if lines = d.logs(args...); countLines(lines, text) == 0 {
			return fmt.Errorf("%.200q", lines[max(0, len(lines)-10):])
		}
		return nil
	})
	return lines
}

func countLines(lines []string, text string) int {
	return len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, text) }))
}

// putToSleep returns once the function's pods have gone, so that only the store can have their lines.
func (d *developer) putToSleep(fn *v1.Function) {
	d.t.Helper()
	d.Update(fn, func() { fn.Spec.Scaling.IdleTimeout = "1s" })
	d.AwaitPods(cluster.OfFunction(fn.Name), 0)
	d.Update(fn, func() { fn.Spec.Scaling.IdleTimeout = "" })
	d.AwaitReady(fn)
}

func TestLogs(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*developer){
		"Follow":    (*developer).followsAcrossPods,
		"Flood":     (*developer).survivesAFlood,
		"OddLines":  (*developer).printsOddLines,
		"WhoMaySee": (*developer).sharesLogs,
	}
	for _, executor := range allExecutors {
		tests["Sleep-"+string(executor)] = func(d *developer) { d.readsLastNight(executor) }
		tests["Faults-"+string(executor)] = func(d *developer) { d.readsLastWords(executor) }
	}
	runDevelopers(t, tests)
}

func (d *developer) deployTalker(executor v1.Executor) (*v1.Function, call.Request) {
	if executor != v1.ExecutorContainer {
		d.Create(build.Environment(v1.RuntimeNode, map[v1.Executor]int32{v1.ExecutorPool: 1}[executor]))
	}
	fn := talker("talker", executor)
	d.Deploy(fn)
	return fn, d.Route(fn)
}

func (d *developer) readsLastNight(executor v1.Executor) {
	fn, request := d.deployTalker(executor)
	d.count(request, 1, 300)
	d.awaitLines(numbered(1, 300), "talker")
	if got := d.MustKubectl("logs", "--selector", cluster.OfFunction("talker"), "--tail", "1"); !strings.Contains(got, "line 300") {
		d.t.Errorf("kubectl logs printed %q", got)
	}
	d.putToSleep(fn)
	first := append(numbered(1, 300), "goodbye")
	d.awaitLines(first, "talker")

	// The second revision's pod is still there, and its lines reach the store while they are being asked for.
	between := time.Now().Format(time.RFC3339Nano)
	d.Update(fn, func() { fn.Spec.Env = []corev1.EnvVar{{Name: "ROUND", Value: "2"}} })
	d.AwaitState(fn, true, func() any {
		return fn.Status.ObservedGeneration == fn.Generation && fn.Status.ProvenRevision == fn.Status.LatestRevision
	})
	d.count(request, 301, 400)
	d.awaitLines(numbered(301, 400), "talker", "--revision", "2")
	d.wantLines("All lines", append(first, numbered(301, 400)...), d.logs("talker"))
	d.wantLines("--revision", first, d.logs("talker", "--revision", "1"))
	d.wantLines("--since", numbered(301, 400), d.logs("talker", "--since", between))
	d.wantLines("--tail", append([]string{"line 300", "goodbye"}, numbered(301, 400)...), d.logs("talker", "--tail", "102"))
	d.stoke(1, `has no revision "9"`, "logs", "talker", "--revision", "9")

	d.Delete(fn)
	d.AwaitPods(cluster.OfFunction("talker"), 0)
	d.awaitLines([]string{"line 400", "goodbye"}, "talker", "--tail", "2")
	d.stoke(1, `has no function "other"`, "logs", "other")
}

func (d *developer) readsLastWords(executor v1.Executor) {
	fn, request := d.deployTalker(executor)
	broken := talker("broken", executor)
	broken.Spec.Env = []corev1.EnvVar{{Name: "BROKEN", Value: "yes"}}
	d.count(request, 1, 50)
	d.Expect(request.Get("/crash/1"), call.OK("done"))
	d.Create(broken)

	d.AwaitState(fn, true, func() any { return fn.Status.LastFailure != nil })
	d.AwaitReply(request, call.OK("done"))
	d.count(request, 51, 100)
	d.AwaitState(broken, true, func() any { return broken.Status.LastFailure != nil })
	d.Delete(broken)
	d.putToSleep(fn)
	d.AwaitPods(cluster.OfFunction("broken"), 0)

	lines := d.awaitLogged("line 100", "talker")
	if n := countLines(lines, "Error: last words 1"); n != 1 || countLines(lines, "[stoke]") > 0 {
		d.t.Errorf("The log has the crash %d times, want it once and no notice:\n%s", n, strings.Join(lines, "\n"))
	}
	d.wantLines("The lines around the crash", numbered(1, 100), slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "line ") }))
	d.awaitLogged("Error: no database", "broken")
	d.awaitLogged("about to fail", "broken")
}

func (d *developer) followsAcrossPods() {
	fn, request := d.deployTalker(v1.ExecutorPool)
	d.count(request, 1, 1000)
	d.putToSleep(fn)
	d.awaitLogged("goodbye", "talker")
	d.count(request, 1001, 2000)

	follow := d.command("logs", "--follow", "--prefix=false", "talker")
	stdout, err := follow.StdoutPipe()
	d.Must(errors.Join(err, follow.Start()))
	d.t.Cleanup(func() { _ = follow.Wait() })
	// These lines are written while the command joins the store and the pod.
	for n := 2001; n <= 3000; n += 10 {
		d.count(request, n, n+9)
	}
	d.putToSleep(fn)
	d.count(request, 3001, 4000)

	var got []string
	for lines := bufio.NewScanner(stdout); !slices.Contains(got[max(0, len(got)-1):], "line 4000") && lines.Scan(); {
		got = append(got, lines.Text())
	}
	goodbye := []string{"goodbye"}
	d.wantLines("--follow", slices.Concat(numbered(1, 1000), goodbye, numbered(1001, 3000), goodbye, numbered(3001, 4000)), got)
}

func (d *developer) survivesAFlood() {
	flooder, toFlooder := d.deployTalker(v1.ExecutorPool)
	neighbour := talker("neighbour", v1.ExecutorPool)
	d.Deploy(neighbour)
	toNeighbour := d.Route(neighbour)
	d.count(toNeighbour, 1, 100)
	d.Expect(toFlooder.Get("/flood"), call.OK("done"))
	d.count(toNeighbour, 101, 200)
	d.awaitRotation(flooder)
	d.Expect(toFlooder.Get("/crash/flooded"), call.OK("done"))
	d.AwaitState(flooder, true, func() any { return flooder.Status.LastFailure != nil })
	d.putToSleep(flooder)
	d.putToSleep(neighbour)

	d.awaitLines(append(numbered(1, 200), "goodbye"), "neighbour")
	lines := d.awaitLogged("Error: last words flooded", "talker")
	if kept, notices := countLines(lines, "xxxx"), countLines(lines, "[stoke] The stored log is cut off here"); kept < 5000 || kept > 30000 || notices == 0 {
		d.t.Errorf("%d of the flood's 40,000 lines were kept, with %d notices of the cut-off", kept, notices)
	}
}

// awaitRotation waits until a flooded log is below the kubelet's 10 MiB. A rotation just after a crash would take the crash's lines
// with it, because the kubelet serves only the newest file.
func (d *developer) awaitRotation(fn *v1.Function) {
	const linesThatFit = "--tail=10060"
	read := []string{"logs", d.AwaitPods(cluster.OfFunction(fn.Name), 1)[0].Name, "--container=function", "--timestamps", "--limit-bytes=30"}
	d.Await("the kubelet to rotate the log", func() error {
		first, err := d.Kubectl("", read...)
		ofTail, tailErr := d.Kubectl("", append(read, linesThatFit)...)
		if first != ofTail {
			return fmt.Errorf("its first line is from %s", first)
		}
		return errors.Join(err, tailErr)
	})
}

func (d *developer) printsOddLines() {
	fn, request := d.deployTalker(v1.ExecutorPool)
	d.Expect(request.Get("/odd"), call.OK("done"))
	want := []string{
		"whole " + strings.Repeat("y", 200000) + " end",
		"huge " + strings.Repeat("é", (256<<10-len("huge "))/2) + " [stoke] The line is cut here, at 256 KiB.",
		`bin\x00` + "\uFFFD" + `\x1b[2J\r\a!`,
		"2099-01-01T00:00:00Z forged",
		"after",
	}
	d.awaitLines(want, "talker")
	d.putToSleep(fn)
	d.awaitLines(append(want, "goodbye"), "talker")
	if all := strings.Join(d.logs("talker"), ""); !utf8.ValidString(all) || strings.ContainsFunc(all, unicode.IsControl) {
		d.t.Error("The output is not plain text")
	}
}

// sharesLogs signs each user in with a client certificate.
func (d *developer) sharesLogs() {
	fn, request := d.deployTalker(v1.ExecutorPool)
	other := newDeveloper(d.t)
	as := func(in *developer, role string, kind string) string {
		user := role + "-of-" + in.Namespace
		in.MustKubectl("create", "rolebinding", role, kind, role, "--user", user)
		return "--kubeconfig=" + d.kubeconfigOf(user)
	}
	d.MustKubectl("create", "role", "only-logs", "--verb", "get", "--resource", "pods/log")
	viewer, onlyLogs := as(d, "view", "--clusterrole"), as(d, "only-logs", "--role")
	writer, stranger := as(d, "stoke-edit", "--clusterrole"), as(other, "admin", "--clusterrole")
	d.count(request, 1, 3)
	d.putToSleep(fn)

	want := append(numbered(1, 3), "goodbye")
	d.awaitLines(want, "talker", viewer)
	d.wantLines("With only pods/log", want, d.logs("talker", onlyLogs))
	d.stoke(1, "takes the right to create Functions", "invoke", "talker", viewer)
	for _, user := range []string{writer, stranger} {
		if got := d.stoke(1, "cannot", "logs", "talker", user); got != "" {
			d.t.Errorf("A user who may not read pods' logs got %q", got)
		}
	}
	other.stoke(1, `has no function "talker"`, "logs", "talker", stranger)

	// The command gives up for several reasons, so ask the webhook itself too.
	ask := fmt.Sprintf("{apiVersion: stoke.dev/v1, kind: TicketRequest, metadata: {name: x}, spec: {namespace: %s, scope: logs, challenge: x}}", d.Namespace)
	for user, want := range map[string]string{
		"view-of-" + d.Namespace: "a request for a ticket", "stoke-edit-of-" + d.Namespace: "cannot get pods/log", "admin-of-" + other.Namespace: "cannot get pods/log",
	} {
		if got, err := d.Kubectl(ask, "create", "--filename", "-", "--as", user); err == nil || !strings.Contains(got, want) {
			d.t.Errorf("%s got %q, want a refusal with %q", user, got, want)
		}
	}
}

func TestLogsThroughOutages(t *testing.T) {
	d := newDeveloper(t)
	fn, request := d.deployTalker(v1.ExecutorPool)
	d.count(request, 1, 100)
	d.putToSleep(fn)
	d.awaitLogged("goodbye", "talker")

	t.Cleanup(func() { d.scaleStore(1) })
	d.scaleStore(0)
	d.count(request, 101, 200)
	d.awaitLines(numbered(101, 200), "talker")
	d.stoke(0, "The lines of pods that have gone are missing, because stored logs cannot be read: the store cannot be reached", "logs", "talker")
	d.putToSleep(fn)
	d.count(request, 201, 300)
	d.scaleStore(1)
	goodbye := []string{"goodbye"}
	earlier := slices.Concat(numbered(1, 100), goodbye, numbered(101, 200), goodbye)
	d.awaitLines(slices.Concat(earlier, numbered(201, 300)), "talker")

	leader, err := d.Cluster.Leader(t.Context())
	d.Must(err)
	d.count(request, 301, 400)
	d.Must(d.Cluster.Delete(t.Context(), leader, metav1.DeleteOptions{}))
	d.AwaitGone(leader)
	d.count(request, 401, 500)
	d.putToSleep(fn)
	d.awaitLines(slices.Concat(earlier, numbered(201, 500), goodbye), "talker")
	awaitComponent(t.Context(), d.Sandbox, "controller")

	uid := d.namespaceUID()
	isStored := func() bool {
		return strings.Contains(d.MustKubectl("exec", "--namespace", cluster.SystemNamespace, "store-0", "--", "find", "/data", "-maxdepth", "4"), "stoke-logs-v1-"+uid)
	}
	if !isStored() {
		t.Fatal("The store has no stream for the namespace")
	}
	d.Must(d.Cluster.DeleteNamespace(t.Context(), d.Namespace))
	d.Await("the namespace's logs to go", func() error {
		if isStored() {
			return errors.New("they are there")
		}
		return nil
	})
}
