package conventions

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

const reasons = "pkg/apis/stoke/v1/reasons.go"

func TestTroubleshootingCoversTheCode(t *testing.T) {
	const name = "docs/troubleshooting.md"
	page, sources := readFiles(t, ".md", name)[name], readFiles(t, ".go", "pkg/apis", "pkg/internal", "pkg/reconciler", "pkg/gateway")
	for what, pattern := range map[string]*regexp.Regexp{
		"a reason":         regexp.MustCompile(`\bReason\w+ += "(\w+)"`),
		"an event":         regexp.MustCompile(`\bevent\w+ += "(\w+)"`),
		"an X-Stoke-Error": regexp.MustCompile(`Refusal\{[^}"]*"([a-z-]+)"`),
	} {
		count := 0
		for file, text := range sources {
			if path.Dir(file) == fixtures {
				continue
			}
			for _, match := range pattern.FindAllStringSubmatch(text, -1) {
				if count++; !strings.Contains(page, "`"+match[1]+"`") {
					t.Errorf("%s lacks %s, which is %s in %s", name, match[1], what, file)
				}
			}
		}
		if count == 0 {
			t.Errorf("The pattern for %s no longer matches the code", what)
		}
	}
}

func TestReasonsAreConstantsOfTheAPI(t *testing.T) {
	spelledOut := regexp.MustCompile(`(?:\b[rR]eason\w*(?:, \w+)? *(?:=|:=|:) *|\b(?:[mM]ark\w+|\w+Problem|Explain|object|refuse)\((?:\w+, )?|EventType\w+, )"[A-Z]\w+"`)
	for file, text := range readFiles(t, ".go", "pkg/apis", "pkg/internal", "pkg/reconciler", "pkg/gateway") {
		if found := spelledOut.FindAllString(text, -1); (found != nil) != (file == reasons) && path.Dir(file) != fixtures {
			t.Errorf("%s spells out the reasons %s; all of them belong in %s", file, found, reasons)
		}
	}
}
