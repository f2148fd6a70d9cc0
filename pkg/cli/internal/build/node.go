package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

var lockFiles = []string{"package-lock.json", "npm-shrinkwrap.json"}

func (w *Workspace) installNode(ctx context.Context, p *project.Project) error {
	if len(p.Package.Dependencies)+len(p.Package.OptionalDependencies) == 0 && p.Package.Workspaces == nil {
		return nil
	}
	npm, err := FindTool("install from package.json", "npm")
	if err != nil {
		return err
	}
	if err := dropPrepareScript(w.path(project.PackageJSON)); err != nil {
		return err
	}
	// It may have the token of a private registry, so it is here for the install alone.
	if p.OnDisk(".npmrc") {
		if err := copyFile(w.path(".npmrc"), p.Path(".npmrc"), ""); err != nil {
			return err
		}
	}

	w.progress.Printf("Installing from package.json for %s", w.platform)
	command := "ci"
	if !slices.ContainsFunc(lockFiles, p.Has) {
		command = "install"
		w.progress.Printf("There is no package-lock.json, so the next install may get other versions")
	}
	if _, err := w.run(ctx, w.Dir, w.platform.npmEnv(), npm, command, "--omit=dev", "--no-audit", "--no-fund"); err != nil {
		return errors.New("npm could not install from package.json, and says why above; mend that, or ship your own node_modules with --no-install")
	}
	// These differ between machines, and nothing reads them in a pod. The user's own lock file is copied again.
	for _, name := range []string{".npmrc", "package-lock.json", "node_modules/.package-lock.json", "node_modules/.bin"} {
		if err := os.RemoveAll(w.path(name)); err != nil {
			return err
		}
	}
	return w.checkAddons()
}

// dropPrepareScript removes a script that sets up a checkout, with tools from devDependencies.
func dropPrepareScript(location string) error {
	text, err := tree.ReadText(location)
	if err != nil {
		return err
	}
	var manifest map[string]any
	if err := json.Unmarshal(text, &manifest); err != nil {
		return err
	}
	scripts, _ := manifest["scripts"].(map[string]any)
	delete(scripts, "prepare")
	if text, err = json.Marshal(manifest); err != nil {
		return err
	}
	return os.WriteFile(location, text, 0o600)
}

// npmEnv steers npm's choice of optional packages, and the scripts that download a compiled addon.
func (p *Platform) npmEnv() []string {
	if p == nil {
		return nil
	}
	cpu, libc := architectures[p.Arch].npm, "glibc"
	if p.IsMusl {
		libc = "musl"
	}
	return []string{
		"npm_config_os=linux", "npm_config_cpu=" + cpu, "npm_config_libc=" + libc,
		"npm_config_platform=linux", "npm_config_arch=" + cpu,
		"npm_config_target_platform=linux", "npm_config_target_arch=" + cpu, "npm_config_target_libc=" + libc,
	}
}

// checkAddons finds a package that compiled itself for this machine instead.
func (w *Workspace) checkAddons() error {
	if w.platform == nil {
		return nil
	}
	files, err := tree.List(w.Dir, tree.All)
	for _, file := range files {
		if path.Ext(file.Name) == ".node" && strings.HasSuffix(path.Dir(file.Name), "/build/Release") && !w.platform.runs(w.path(file.Name)) {
			return fmt.Errorf("%s was not compiled for %s; deploy from such a machine, or deploy an --image", file.Name, w.platform)
		}
	}
	return err
}
