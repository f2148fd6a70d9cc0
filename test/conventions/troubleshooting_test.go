package conventions

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestTroubleshootingCoversTheCode(t *testing.T) {
	const name = "docs/troubleshooting.md"
	page, sources := readFiles(t, ".md", name)[name], readFiles(t, ".go", "pkg/apis", "pkg/internal", "pkg/reconciler", "pkg/gateway")
	for what, pattern := range map[string]*regexp.Regexp{
		"a named reason":   regexp.MustCompile(`\b[rR]eason\w*(?:, \w+)? *(?:=|:=|:) *"([A-Z]\w+)"`),
		"a reason as text": regexp.MustCompile(`\b(?:[mM]ark\w+|\w+Problem|Explain|object)\((?:\w+, )?"([A-Z]\w+)"`),
		"an X-Stoke-Error": regexp.MustCompile(`refusal\{[^}"]*"([a-z-]+)"`),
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
