package local

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/local/private"
	"stoke.dev/stoke/pkg/internal/function/version"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// These variables tell a function where its files are, on a system that cannot show them at a pod's paths.
const (
	secretsDirEnv = "STOKE_SECRETS_DIR"
	configsDirEnv = "STOKE_CONFIGS_DIR"
)

// mountPoints returns the folders at which a pod has the function's Secrets and ConfigMaps.
func (s *settings) mountPoints() (points []string) {
	for root, mounts := range map[string][]v1.Mount{stoke.SecretsDir: s.spec.Secrets, stoke.ConfigsDir: s.spec.ConfigMaps} {
		for _, mount := range mounts {
			if dir := version.MountDir(mount, root); strings.HasPrefix(dir, root+"/") {
				points = append(points, root)
			} else {
				points = append(points, dir)
			}
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}

// mountCaveat returns a warning if the function has files that it will not find at a pod's paths, and otherwise "".
func (s *settings) mountCaveat(scratch string) string {
	points := s.mountPoints()
	if len(points) == 0 || private.Check(scratch) == nil {
		return ""
	}
	return fmt.Sprintf("The function cannot be given %s here (%v); it finds those files through $%s and $%s",
		strings.Join(points, " and "), private.Check(scratch), secretsDirEnv, configsDirEnv)
}

// mount writes the function's Secrets and ConfigMaps into a new folder of scratch, and lets the process find them.
func (l *launch) mount(s *settings, scratch string) error {
	points := s.mountPoints()
	if len(points) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp(scratch, "files-")
	if err != nil {
		return err
	}
	l.folders = append(l.folders, dir)
	if err := writeFiles(dir, points, map[string]claim.Files{stoke.SecretsDir: s.request.Secrets, stoke.ConfigsDir: s.request.Configs}); err != nil {
		return err
	}
	if private.Check(scratch) == nil {
		l.view = &private.View{Dir: dir, Paths: points}
	} else {
		l.order.Env[secretsDirEnv], l.order.Env[configsDirEnv] = filepath.Join(dir, stoke.SecretsDir), filepath.Join(dir, stoke.ConfigsDir)
	}
	return nil
}

// writeFiles lays the files out below dir as a pod has them below its root. os.Root refuses any name that leads out of dir.
func writeFiles(dir string, points []string, filesByRoot map[string]claim.Files) error {
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	for _, point := range points {
		err = errors.Join(err, folder.MkdirAll(path.Join(".", point), 0o700))
	}
	for root, files := range filesByRoot {
		for name, content := range files {
			// A file's name is absolute only if its mountPath lies outside the root.
			if !path.IsAbs(name) {
				name = path.Join(root, name)
			}
			err = errors.Join(err, folder.MkdirAll(path.Dir(name[1:]), 0o700), folder.WriteFile(name[1:], content, 0o400))
		}
	}
	return err
}
