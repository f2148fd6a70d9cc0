package conventions

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)`)
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchorsOf names the headings as GitHub does.
func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := punctuation.ReplaceAllString(linkTarget.ReplaceAllString(match[1], ""), "")
		stem := strings.ToLower(strings.ReplaceAll(words, " ", "-"))
		anchor := stem
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprint(stem, "-", n)
		}
		anchors[anchor] = true
	}
	return anchors
}

// linksOf returns the relative ones, with their paths from the root.
func linksOf(name, page string) (links []string) {
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
	for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			links = append(links, name+target)
		case !strings.Contains(target, ":"):
			links = append(links, path.Join(path.Dir(name), target))
		}
	}
	return links
}

func TestLinksResolve(t *testing.T) {
	pages, anchors := readFiles(t, ".md", "README.md", "docs"), map[string]map[string]bool{}
	for name, page := range pages {
		anchors[name] = anchorsOf(page)
	}
	for name, page := range pages {
		for _, link := range linksOf(name, page) {
			file, anchor, _ := strings.Cut(link, "#")
			if _, err := os.Stat(path.Join(root, file)); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, file)
			} else if anchor != "" && !anchors[file][anchor] {
				t.Errorf("%s links to %s, which is no heading there", name, link)
			}
		}
	}
}
