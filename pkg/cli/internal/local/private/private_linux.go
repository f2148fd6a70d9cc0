package private

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaces gives a process mounts of its own, and the right to change them. It keeps its user and group.
func namespaces() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}, nil
}

// enter builds a new root in memory, because the real root has no place to mount /secrets and only root could make one.
func enter(v *View, command []string) error {
	// The first user namespace maps every ID. Changing the root there would change it for the whole machine.
	if ids, err := os.ReadFile("/proc/self/uid_map"); err != nil || !strings.HasSuffix(string(ids), " 1\n") {
		return errors.New("this command is for stoke run's own use")
	}
	workingDir, err := os.Getwd()
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp(v.Dir, "root-")
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") },
		func() error { return unix.Mount("tmpfs", root, "tmpfs", 0, "mode=0755") },
		// The new root lies in the temporary folder, which is itself bound into it. If it were bindable, a program that
		// empties its temporary folder would find the user's whole file system there.
		func() error { return unix.Mount("", root, "", unix.MS_UNBINDABLE, "") },
		func() error { return v.fill(root, "/") },
		func() error { return os.Chdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return os.Chdir(workingDir) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("mounting the function's files: %w", err)
		}
	}
	if len(command) == 0 {
		return nil
	}
	// The command must not inherit the right to mount. Capabilities belong to a thread, so the same one must run it.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return unix.Exec(command[0], command, os.Environ())
}

// fill gives dir of the new root the view's folders that lie below it, and the machine's own entries beside them. It
// creates entries only in the new root's own memory, never in a folder that is bound into it.
func (v *View) fill(root, dir string) error {
	var taken []string
	for _, path := range v.Paths {
		rest, isBelow := strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
		name, _, isDeeper := strings.Cut(rest, "/")
		if !isBelow || slices.Contains(taken, name) {
			continue
		}
		taken = append(taken, name)
		var err error
		if child := filepath.Join(dir, name); isDeeper {
			err = errors.Join(os.Mkdir(filepath.Join(root, child), 0o700), v.fill(root, child))
		} else {
			err = bind(filepath.Join(v.Dir, child), filepath.Join(root, child), fs.ModeDir)
		}
		if err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !slices.Contains(taken, entry.Name()) {
			// An entry that has vanished, or that the user may not reach, is of no use to the command either.
			if err := bind(path, filepath.Join(root, path), entry.Type()); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EACCES) {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

// bind makes from appear at to.
func bind(from, to string, kind fs.FileMode) (err error) {
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case fs.ModeDir:
		err = os.Mkdir(to, 0o700)
	default:
		err = os.WriteFile(to, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "")
}
