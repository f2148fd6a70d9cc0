package project

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// Language is a runtime, or Go, which is built for the exec runtime.
type Language string

// The languages.
const (
	Node   Language = "node"
	Python Language = "python"
	Go     Language = "go"
	Exec   Language = "exec"
)

// Languages lists them all.
var Languages = []Language{Node, Python, Go, Exec}

// Runtime returns the runtime that runs the language.
func (l Language) Runtime() v1.Runtime {
	if l == Go {
		return v1.RuntimeExec
	}
	return v1.Runtime(l)
}

// The files that list dependencies.
const (
	PackageJSON  = "package.json"
	Requirements = "requirements.txt"
)

// conventions tell how to recognise a language. The first of the entries is the runtime's default.
var conventions = map[Language]struct {
	manifest            string
	extensions, entries []string
}{
	Node:   {PackageJSON, []string{".js", ".mjs", ".cjs", ".ts", ".mts"}, []string{"index.js", "index.mjs", "index.cjs", "app.js", "server.js"}},
	Python: {Requirements, []string{".py"}, []string{"main.py", "app.py"}},
	Go:     {"go.mod", []string{".go"}, []string{"main.go"}},
	Exec:   {"", nil, []string{"main"}},
}

// Package is what matters of a package.json.
type Package struct {
	Main                 string         `json:"main"`
	Dependencies         map[string]any `json:"dependencies"`
	OptionalDependencies map[string]any `json:"optionalDependencies"`
	Workspaces           any            `json:"workspaces"`
}

// Manifest returns the name of the file that lists the language's dependencies.
func (l Language) Manifest() string { return conventions[l].manifest }

// Entry returns the file that the runtime loads.
func (p *Project) Entry() string {
	file, _, _ := strings.Cut(p.Handler, ":")
	return cmp.Or(file, conventions[p.Language].entries[0])
}

// IsSource reports whether the runtime parses a file. Any other is data.
func (p *Project) IsSource(name string) bool {
	return p.Language != Exec && languageOf(name) == p.Language || p.Language == Node && name == PackageJSON
}

func languageOf(file string) Language {
	for language, c := range conventions {
		if slices.Contains(c.extensions, strings.ToLower(path.Ext(file))) {
			return language
		}
	}
	return Exec
}

func (p *Project) detect(o Options) (err error) {
	file, export, _ := strings.Cut(filepath.ToSlash(o.Handler), ":")
	if file == "" && p.IsLoneFile {
		file = p.Files[0].Name
	}
	p.Language = o.Language
	if file != "" {
		file = path.Clean(file)
		p.Language = cmp.Or(p.Language, languageOf(file))
	}
	if err := p.readPackage(); err != nil {
		return err
	}
	if p.Language == "" {
		if p.Language, err = p.guessLanguage(); err != nil {
			return err
		}
	}
	if file == "" {
		var usual string
		file, usual, _ = strings.Cut(p.findEntry(p.Language), ":")
		export = cmp.Or(export, usual)
	}
	if err := p.checkEntry(file); err != nil {
		return err
	}
	if p.Language != Go && (export != "" || file != conventions[p.Language].entries[0]) {
		p.Handler = strings.TrimSuffix(norm.NFC.String(file)+":"+export, ":")
	}
	return nil
}

func (p *Project) readPackage() error {
	if !p.Has(PackageJSON) || cmp.Or(p.Language, Node) != Node {
		return nil
	}
	text, err := tree.ReadText(p.Path(PackageJSON))
	if err == nil {
		err = json.Unmarshal(text, &p.Package)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w; mend it and try again", p.Path(PackageJSON), err)
	}
	return nil
}

func (p *Project) guessLanguage() (Language, error) {
	var runnable, declared []Language
	for _, language := range []Language{Node, Python, Go} {
		if p.findEntry(language) != "" {
			runnable = append(runnable, language)
		}
		if p.Has(language.Manifest()) {
			declared = append(declared, language)
		}
	}
	both := slices.DeleteFunc(slices.Clone(runnable), func(l Language) bool { return !slices.Contains(declared, l) })
	switch {
	case len(both) == 1:
		return both[0], nil
	case len(runnable) == 1:
		return runnable[0], nil
	case len(runnable) > 1:
		return "", fmt.Errorf("%s could be any of %v; choose one with --runtime", p.Dir, runnable)
	case p.findEntry(Exec) != "":
		return Exec, nil
	case len(declared) == 1:
		return declared[0], nil
	default:
		return "", fmt.Errorf("%s has no index.js, main.py, main.go or main; name the entry point with --handler", p.Dir)
	}
}

// findEntry returns a handler, or "" if the folder does not make it clear.
func (p *Project) findEntry(language Language) string {
	entries := conventions[language].entries
	if language == Node && p.Package.Main != "" {
		entries = slices.Concat([]string{path.Clean(p.Package.Main), path.Clean(p.Package.Main) + ".js"}, entries)
	}
	if i := slices.IndexFunc(entries, p.Has); i >= 0 {
		return entries[i]
	}
	var atTop []string
	for _, file := range p.Files {
		if isDjango, _ := path.Match("*/wsgi.py", file.Name); isDjango && language == Python {
			return file.Name + ":application"
		}
		if language != Exec && languageOf(file.Name) == language && !strings.Contains(file.Name, "/") {
			atTop = append(atTop, file.Name)
		}
	}
	// A package.json that names a missing file means that a build has yet to make it.
	if len(atTop) == 1 && (language != Node || p.Package.Main == "" || p.Package.Main == "index.js") || len(atTop) > 0 && language == Go {
		return atTop[0]
	}
	return ""
}

func (p *Project) checkEntry(file string) error {
	if file == "" && p.Language == Go {
		return fmt.Errorf("%s has no Go files; name the folder of the main package", p.Dir)
	}
	if file == "" && p.Language == Node && p.Package.Main != "" {
		file = path.Clean(p.Package.Main)
	}
	switch file = cmp.Or(file, conventions[p.Language].entries[0]); {
	case p.Has(file):
		return nil
	case p.IsLoneFile:
		return fmt.Errorf("the handler's file is %s, but only %s is taken; name the folder, or give --handler %[2]s:NAME", file, p.Files[0].Name)
	case p.OnDisk(file):
		return fmt.Errorf("the entry point %s is left out by .gitignore or .stokeignore, or is no file; bring it back with a line such as !dist/ in .stokeignore, or give another --handler", file)
	default:
		return fmt.Errorf("%s has no %s; build it first, or name the entry point with --handler", p.Dir, file)
	}
}
