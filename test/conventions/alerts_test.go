package conventions

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const (
	alertRules = "docs/monitoring/alerts.yaml"
	alertCases = "test/conventions/testdata/alerts.yaml"
)

func TestEachAlertFiresWhenItShould(t *testing.T) {
	files := readFiles(t, ".yaml", alertRules, alertCases)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(files[alertRules], -1) {
		if !strings.Contains(files[alertCases], `alertname="`+alert[1]+`"`) {
			t.Errorf("%s has no case in %s", alert[1], alertCases)
		}
	}

	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("It takes Prometheus:", err)
	}
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", root+"/"+alertCases).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}
