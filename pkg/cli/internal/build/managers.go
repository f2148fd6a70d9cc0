package build

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// manager is a call of the package manager that wrote a project's lock file.
type manager struct {
	name string

	// npmPackage provides the program where that is not installed, or is pinned by packageManager.
	npmPackage string
	isPinned   bool

	args, env []string

	// settings are calls that have to come first.
	settings [][]string
}

// managerOf installs for the platform, which is nil for this machine.
func managerOf(p *project.Project, platform *Platform, withDev bool) manager {
	declared, version, _ := strings.Cut(p.Top.PackageManager, "@")
	version, _, _ = strings.Cut(version, "+")
	hasNPMLock := p.Has("package-lock.json") || p.Has("npm-shrinkwrap.json")
	uses := func(name string, files ...string) bool {
		return declared == name || declared == "" && !hasNPMLock && slices.ContainsFunc(files, p.Has)
	}
	var m manager
	switch lock, _ := tree.ReadText(p.Path("yarn.lock")); {
	case uses("pnpm", "pnpm-lock.yaml", "pnpm-workspace.yaml"):
		m = pnpm(p, platform, withDev, cmp.Or(version, "10"))
	case uses("yarn", "yarn.lock") && (strings.Contains(string(lock), "\n__metadata:") || version != "" && !strings.HasPrefix(version, "1.")):
		m = yarnBerry(p, platform, withDev, cmp.Or(version, "4"))
	case uses("yarn", "yarn.lock"):
		m = yarnClassic(p, platform, withDev, cmp.Or(version, "1"))
	case uses("bun", "bun.lock", "bun.lockb"):
		m = bun(p, platform, withDev, cmp.Or(version, "1"))
	default:
		return npm(p, withDev, hasNPMLock)
	}
	m.isPinned = m.isPinned || version != ""
	return m
}

func npm(p *project.Project, withDev, isLocked bool) manager {
	m := manager{name: "npm", args: []string{"install", "--omit=dev", "--no-audit", "--no-fund"}}
	if isLocked {
		m.args[0] = "ci"
	}
	if withDev {
		m.args[1] = "--include=dev"
	}
	for _, member := range p.Members {
		m.args = append(m.args, "--include-workspace-root", "--workspace=./"+member.Dir)
	}
	return m
}

func pnpm(p *project.Project, platform *Platform, withDev bool, version string) manager {
	// Its scripts in node_modules/.bin would name this machine's folders.
	m := manager{name: "pnpm", npmPackage: "pnpm@" + version, args: []string{"install", "--config.prefer-symlinked-executables=true", "--prod"}}
	if withDev {
		m.args[2] = "--prod=false"
	}
	if p.Has("pnpm-lock.yaml") {
		m.args = append(m.args, "--frozen-lockfile")
	}
	if runtime.GOOS == "windows" {
		// Its links there are absolute.
		m.args = append(m.args, "--config.node-linker=hoisted")
	}
	if !platform.isThisMachine() {
		m.args = append(m.args, "--os=linux", "--cpu="+architectures[platform.Arch].npm, "--libc="+platform.libc())
	}
	if p.WorkingDir != "" {
		m.args = append(m.args, "--filter=.")
	}
	for _, member := range p.Members {
		m.args = append(m.args, "--filter=./"+member.Dir)
	}
	return m
}

func yarnClassic(p *project.Project, platform *Platform, withDev bool, version string) manager {
	m := manager{name: "yarn", npmPackage: "yarn@" + version, args: []string{"install", "--production=true", "--non-interactive", "--ignore-engines"}}
	if withDev {
		m.args[1] = "--production=false"
	}
	if p.Has("yarn.lock") {
		m.args = append(m.args, "--frozen-lockfile")
	}
	if !platform.isThisMachine() {
		// It cannot choose for another platform, so it installs the optional packages of all.
		m.args = append(m.args, "--ignore-platform")
	}
	return m
}

func yarnBerry(p *project.Project, platform *Platform, withDev bool, version string) manager {
	// The yarn on the PATH is mostly version 1. A pod has no loader for Plug'n'Play.
	m := manager{
		name: "yarn", npmPackage: "@yarnpkg/cli-dist@" + version, isPinned: true,
		args: []string{"workspaces", "focus"}, env: []string{"YARN_NODE_LINKER=node-modules"},
	}
	if !withDev {
		m.args = append(m.args, "--production")
	}
	if p.WorkingDir != "" {
		m.args = append(m.args, p.Package.Name)
		if p.Top.Name != "" {
			m.args = append(m.args, p.Top.Name)
		}
	}
	if !platform.isThisMachine() {
		supported := `{"os": ["linux"], "cpu": ["` + architectures[platform.Arch].npm + `"], "libc": ["` + platform.libc() + `"]}`
		m.settings = [][]string{{"config", "set", "supportedArchitectures", "--json", supported}}
	}
	return m
}

func bun(p *project.Project, platform *Platform, withDev bool, version string) manager {
	// With hard links, a build that changes a package would change Bun's own cache.
	m := manager{name: "bun", npmPackage: "bun@" + version, args: []string{"install", "--frozen-lockfile", "--backend=copyfile"}}
	if !withDev {
		m.args = append(m.args, "--production")
	}
	if !platform.isThisMachine() {
		m.args = append(m.args, "--os=linux", "--cpu="+architectures[platform.Arch].npm)
	}
	if p.WorkingDir != "" {
		m.args = append(m.args, "--filter=./")
	}
	for _, member := range p.Members {
		m.args = append(m.args, "--filter=./"+member.Dir)
	}
	return m
}

// command returns what starts the manager.
func (m manager) command() ([]string, error) {
	location, err := FindTool("install from package.json", m.name)
	if err == nil && !m.isPinned || m.npmPackage == "" {
		return []string{location}, err
	}
	npx, err := FindTool("run "+m.name, "npx")
	return []string{npx, "--yes", "--package=" + m.npmPackage, "--", m.name}, err
}
