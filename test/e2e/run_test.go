//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
)

func TestLocalRun(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){
		"MatchesAPod": (*developer).runsAsInAPod,
		"Several":     (*developer).runsSeveralApps,
		"GRPC":        (*developer).runsGRPC,
		"Script":      (*developer).runsAScript,
	})
}

// runLocally starts "stoke run". It returns the server's address, and a function that reads the output up to a text.
func (d *developer) runLocally(args ...string) (address string, await func(text string) string) {
	cmd := d.command(append([]string{"run", "--port", "0"}, args...)...)
	// A kill would leave the temporary folder behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	await = d.start(cmd)
	_, url, _ := strings.Cut(await("http://127.0.0.1:"), "http://")
	address, _, _ = strings.Cut(url, "/")
	return address, await
}

func (d *developer) expectLocally(address, host, path, want string) {
	d.t.Helper()
	request, err := http.NewRequestWithContext(d.t.Context(), http.MethodGet, "http://"+address+path, nil)
	d.Must(err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	d.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	d.Must(err)
	if diff := cmp.Diff(want, strings.TrimSpace(string(body))); diff != "" {
		d.t.Errorf("The reply to %s%s (-want +got):\n%s", host, path, diff)
	}
}

// runsAsInAPod gives the same code and flags to deploy and to run.
func (d *developer) runsAsInAPod() {
	d.write("shop/index.js", `import { readFileSync } from "node:fs";
		const { STOKE_SECRETS_DIR = "/secrets", STOKE_CONFIGS_DIR = "/configs", PASSWORD, TITLE, MODE } = process.env;
		export default () => [PASSWORD, TITLE, MODE, readFileSync(STOKE_SECRETS_DIR + "/db/PASSWORD"), readFileSync(STOKE_CONFIGS_DIR + "/site/TITLE")].join(" ")`)
	flags := []string{"shop", "--env-from-secret", "db", "--env-from-configmap", "site", "--secret", "db", "--configmap", "site", "--env", "MODE=$(TITLE)"}
	d.stoke(1, `has no Secret "db"; choose another --namespace`, append([]string{"run", "--port", "0"}, flags...)...)

	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.Create(build.Secret("db", map[string]string{"PASSWORD": "pa$$#1"}))
	d.Create(build.ConfigMap("site", map[string]string{"TITLE": "Café", "MODE": "overruled"}))
	const want = "pa$$#1 Café $(TITLE) pa$$#1 Café"
	d.stoke(0, "Ready", append([]string{"deploy"}, flags...)...)
	d.awaitAnswer(want, "shop")
	address, await := d.runLocally(flags...)
	d.expectLocally(address, "", "/", want)

	d.write("shop/.env", "\ufeff# Saved on Windows\r\nexport PASSWORD='local#$1'\r\nMODE=overruled\r\n")
	await("Loaded in")
	d.expectLocally(address, "", "/", "local#$1 Café $(TITLE) pa$$#1 Café")
}

func (d *developer) runsSeveralApps() {
	// The wheels of the test apps are for the pods' version of Python.
	d.env = append(d.env, "PATH="+filepath.Join(os.Getenv("STOKE_TEST_PYTHON"), "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	d.write("broken/index.js", "export default = 1")
	address, await := d.runLocally(d.app("express-api"), d.app("workspace/apps/api"), d.app("flask-api"), "broken")
	await("broken      | Not loaded")
	d.expectLocally(address, "", "/express-api/", `{"app":"express-api","connections":0}`)
	d.expectLocally(address, "", "/api", "3 where.ts:4")
	d.expectLocally(address, "flask-api", "/", `{"app":"flask-api","received":0}`)
}

func (d *developer) runsGRPC() {
	address, _ := d.runLocally(d.app("../images/app"), "--protocol", "h2c")
	connection, err := grpc.NewClient(address, grpc.WithNoProxy(), grpc.WithDisableRetry(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	d.Must(err)
	defer connection.Close()
	client := testpb.NewTestServiceClient(connection)
	d.Must(checkUnaryCalls(d.t.Context(), client))
	d.Must(checkTwoWayStream(d.t.Context(), client))
}

func (d *developer) runsAScript() {
	d.write("report.py", "print('the total is 3')\n")
	address, await := d.runLocally("report.py", "--schedule", "30 2 * * *")
	d.expectLocally(address, "", "/", "report.py exited with code 0")
	await("the total is 3")
}
