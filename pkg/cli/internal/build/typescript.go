package build

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

var (
	// importOfFile matches an import as esbuild prints it, with its keyword, its path and any attributes.
	importOfFile    = regexp.MustCompile(`(\bfrom |\bimport |\bimport\(|\brequire\()"([^"\\\n]+)"( with )?`)
	declarationFile = regexp.MustCompile(`\.d\.[cm]?ts$`)

	errNeedsModules = errors.New("the code has import.meta or a top-level await")
)

// compileTypeScript writes each file's JavaScript beside it. A bundle would change __dirname, and break computed
// imports and workers.
func (w *Workspace) compileTypeScript(p *project.Project, dir string) error {
	files, err := tree.List(dir, func(name string, _ bool) (bool, error) { return !isInModules(name), nil })
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f tree.File) bool { return !project.IsTypeScript(f.Name) || declarationFile.MatchString(f.Name) })
	unlink, err := linkMembers(p, dir)
	defer unlink()
	if err != nil {
		return err
	}
	c := &compiler{Workspace: w, project: p, dir: dir}
	// Where package.json does not say, Node.js tells a module by its syntax.
	if err = c.compileAll(files, api.FormatCommonJS); errors.Is(err, errNeedsModules) {
		err = c.compileAll(files, api.FormatESModule)
	}
	return err
}

// linkMembers lets esbuild find the other packages of a workspace, without the dependencies.
func linkMembers(p *project.Project, dir string) (unlink func(), err error) {
	var links []string
	for _, member := range p.Members {
		link := filepath.Join(dir, "node_modules", member.Name)
		if _, missing := os.Lstat(link); missing != nil && member.Name != "" && filepath.IsLocal(member.Name) {
			links, err = append(links, link), errors.Join(err, copyFile(link, "", filepath.Join(dir, member.Dir)))
		}
	}
	return func() {
		for _, link := range links {
			_ = os.Remove(link) // If one stays, packing refuses it.
		}
	}, err
}

type compiler struct {
	*Workspace
	project *project.Project
	dir     string
}

// output is what the files that are compiled together have in common.
type output struct {
	format    api.Format
	extension string
}

func (c *compiler) compileAll(files []tree.File, usual api.Format) error {
	groups := map[output][]string{}
	for _, file := range files {
		o := output{usual, path.Ext(project.CompiledName(file.Name))}
		if o.extension == ".mjs" || o.extension == ".js" && c.isInModulePackage(file.Name) {
			o.format = api.FormatESModule
		} else if o.extension == ".cjs" {
			o.format = api.FormatCommonJS
		}
		groups[o] = append(groups[o], "./"+file.Name)
	}
	var compiled []api.OutputFile
	for o, names := range groups {
		result := c.compile(names, o)
		if o.format == api.FormatCommonJS && o.extension == ".js" && slices.ContainsFunc(slices.Concat(result.Errors, result.Warnings), needsModules) {
			return errNeedsModules
		}
		if len(result.Errors) > 0 {
			c.progress.Block(strings.Join(api.FormatMessages(result.Errors[:min(len(result.Errors), 5)], api.FormatMessagesOptions{Kind: api.ErrorMessage}), ""))
			return errors.New("the TypeScript does not compile, for the reason above; mend that and try again")
		}
		compiled = append(compiled, result.OutputFiles...)
	}
	for _, file := range compiled {
		if err := errors.Join(os.RemoveAll(file.Path), os.WriteFile(file.Path, file.Contents, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

func needsModules(message api.Message) bool {
	return message.ID == "empty-import-meta" || strings.HasPrefix(message.Text, "Top-level await")
}

func (c *compiler) isInModulePackage(name string) bool {
	for name != "." {
		name = path.Dir(name)
		if pkg, err := project.ReadPackage(filepath.Join(c.dir, name, project.PackageJSON)); err == nil {
			return pkg.Type == "module"
		}
	}
	return false
}

func (c *compiler) compile(names []string, o output) api.BuildResult {
	return api.Build(api.BuildOptions{
		AbsWorkingDir: c.dir,
		EntryPoints:   names,
		Outbase:       ".",
		Outdir:        ".",
		OutExtension:  map[string]string{".js": o.extension},
		Platform:      api.PlatformNode,
		Format:        o.format,
		Engines:       []api.Engine{{Name: api.EngineNode, Version: "20.19"}},
		// As tsc does, since import() of CommonJS would wrap the module's default export a second time.
		Supported:      map[string]bool{"dynamic-import": o.format == api.FormatESModule},
		Sourcemap:      api.SourceMapLinked,
		SourcesContent: api.SourcesContentExclude,
		LogLevel:       api.LogLevelSilent,
		Plugins: []api.Plugin{{Name: "imports", Setup: func(build api.PluginBuild) {
			build.OnEnd(func(result *api.BuildResult) (api.OnEndResult, error) {
				for i, file := range result.OutputFiles {
					if !strings.HasSuffix(file.Path, ".map") {
						result.OutputFiles[i].Contents = c.rewriteImports(build, file)
					}
				}
				return api.OnEndResult{}, nil
			})
		}}},
	})
}

// rewriteImports spells out each import of the app's own files, since Node.js knows neither the paths of
// tsconfig.json nor that an extension may be left out.
func (c *compiler) rewriteImports(build api.PluginBuild, file api.OutputFile) []byte {
	return importOfFile.ReplaceAllFunc(file.Contents, func(statement []byte) []byte {
		match := importOfFile.FindStringSubmatch(string(statement))
		keyword, specifier, attributes := match[1], match[2], match[3]
		found := build.Resolve(specifier, api.ResolveOptions{ResolveDir: filepath.Dir(file.Path), Kind: api.ResolveJSImportStatement})
		inCode, err := filepath.Rel(c.dir, found.Path)
		if err != nil || found.External || !filepath.IsLocal(inCode) || isInModules(filepath.ToSlash(inCode)) {
			return statement
		}
		isMember := slices.ContainsFunc(c.project.Members, func(m project.Member) bool { return strings.HasPrefix(specifier+"/", m.Name+"/") })
		relative, err := filepath.Rel(filepath.Dir(file.Path), found.Path)
		if err != nil || isMember && !project.IsTypeScript(relative) {
			return statement
		}
		if attributes == "" && keyword == "from " && path.Ext(relative) == ".json" {
			attributes = ` with { type: "json" }`
		}
		return []byte(keyword + `"./` + project.CompiledName(filepath.ToSlash(relative)) + `"` + attributes)
	})
}
