//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/sandbox"
)

// says is Node.js code that answers with the text.
func says(text string) string { return fmt.Sprintf("export default (req, res) => res.end(%q);", text) }

// worker is Node.js code that takes ?ms= to answer with a report. With ?stream it starts its reply first.
const worker = `
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

let inFlight = 0;
export default async (req, res) => {
  const query = new URL(req.url, "http://any").searchParams;
  const report = { pod: hostname(), inFlight: ++inFlight };
  if (query.has("stream")) res.write(" ");
  await sleep(Number(query.get("ms")));
  inFlight--;
  res.end(JSON.stringify(report));
};
`

// nodeApp is Node.js code that is like the app of test/images in its reports, in /show, and in exiting at
// once on SIGTERM.
const nodeApp = `
import { readFileSync } from "node:fs";
import work from "./worker.js";

process.on("SIGTERM", () => process.exit(0));
export default (req, res) => {
  const { pathname, searchParams: query } = new URL(req.url, "http://any");
  if (pathname !== "/show") return work(req, res);
  res.end([...query.getAll("env").map((name) => process.env[name]), ...query.getAll("file").map((path) => readFileSync(path))].join(" "));
};
`

var (
	allExecutors = []v1.Executor{v1.ExecutorPool, v1.ExecutorDeployment, v1.ExecutorContainer}
	// ownPodExecutors give a function a Deployment.
	ownPodExecutors = allExecutors[1:]
)

// runAppOn makes fn the app on the executor, and leaves its other settings.
func runAppOn(s *sandbox.Sandbox, fn *v1.Function, executor v1.Executor) {
	spec := &fn.Spec
	spec.Executor, spec.Environment, spec.Source, spec.ContainerSpec = executor, "", v1.Source{}, v1.ContainerSpec{}
	if executor == v1.ExecutorContainer {
		spec.Image, spec.Timeout = s.AppImage(), cmp.Or(spec.Timeout, build.BriefTimeout)
	} else {
		spec.Environment, spec.Source.Inline = string(v1.RuntimeNode), map[string]string{"index.js": nodeApp, "worker.js": worker}
	}
}

// onExecutors runs a test for each executor, in parallel, with a Function of the app that is yet to be created.
func onExecutors(t *testing.T, executors []v1.Executor, test func(*testing.T, *sandbox.Sandbox, *v1.Function)) {
	t.Parallel()
	for _, executor := range executors {
		t.Run(string(executor), func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t)
			switch executor {
			case v1.ExecutorPool:
				s.Deploy(build.Environment(v1.RuntimeNode, 3))
			case v1.ExecutorDeployment:
				s.Deploy(build.Environment(v1.RuntimeNode, 0))
			}
			fn := &v1.Function{ObjectMeta: s.Named("app")}
			runAppOn(s, fn, executor)
			test(t, s, fn)
		})
	}
}

type report struct {
	Pod, Host string
	// InFlight counts the calls in the pod when this one arrived, itself included.
	InFlight int
}

func reportOf(s *sandbox.Sandbox, reply call.Reply) (r report) {
	s.Decode(reply, &r)
	return r
}
