//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
)

func TestTop(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t)
	shop := build.Cold(build.Node("shop", `export default (req, res) => { res.statusCode = req.url === "/fail" ? 500 : 200; setTimeout(() => res.end(), 30); }`))
	d.Deploy(build.Environment(v1.RuntimeNode, 1), shop, build.Cold(build.Node("idle", says("idle"))))
	request := d.Route(shop)
	d.Create(&rbacv1.RoleBinding{
		ObjectMeta: d.Named("viewer"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: d.Namespace}},
	})
	d.stoke(1, "cannot list functions", "top", "--as", "stranger")
	d.stoke(1, `no function "shpo"`, "top", "shpo")

	// script gives the command a terminal.
	live := d.command("top")
	inTerminal := exec.CommandContext(t.Context(), "script", "--quiet", "--command", "stty cols 160 rows 20; exec "+strings.Join(live.Args, " "), os.DevNull)
	inTerminal.Env = live.Env
	awaitLine := d.start(inTerminal)
	awaitLine("LATENCY")

	var requests []call.Request
	for _, gateway := range d.GatewayPods() {
		requests = append(requests, request.Via(gateway).Get("/"), request.Via(gateway).Get("/fail"))
	}
	d.StartMixedLoad(requests, 1)
	if fields := strings.Fields(awaitLine("█")); fields[0] != "shop" || fields[1] != "1" || fields[7] == "0" {
		t.Errorf("The live row is %q, want that of shop with one pod and a cold start", fields)
	}

	d.Await("a viewer to see that half of the calls fail", func() error {
		var rows []struct {
			Name                string
			Pods, Calls, Errors int
			MeanSeconds         float64
		}
		output, err := d.command("top", "--as", d.Namespace, "--window", "2s", "--output", "json").Output()
		if err != nil {
			return err
		}
		d.Must(json.Unmarshal(output, &rows))
		if len(rows) != 2 || rows[0].Name != "shop" || rows[0].Calls < 10 || rows[0].Errors != rows[0].Calls/2 || rows[0].MeanSeconds < 0.025 || rows[1].Calls+rows[1].Pods > 0 {
			return fmt.Errorf("%+v", rows)
		}
		return nil
	})
}
