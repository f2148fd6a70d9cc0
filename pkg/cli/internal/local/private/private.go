// Package private runs a program that sees folders, such as /secrets, which no other process sees. It needs no root, and
// changes nothing in the machine's own file system.
package private

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"stoke.dev/stoke/pkg/internal/pod/loader"
)

// View is the machine's file system with some folders added or replaced.
type View struct {
	// Dir holds the content of each path, as Dir/secrets does for /secrets.
	Dir   string
	Paths []string
}

// Apply makes cmd run in the view. It starts this program with the argument loader.ExecCommand, and the program must pass
// the arguments after that to Enter.
func (v *View) Apply(cmd *exec.Cmd) (err error) {
	if cmd.SysProcAttr, err = namespaces(); err != nil {
		return err
	}
	if cmd.Path, err = os.Executable(); err != nil {
		return err
	}
	cmd.Args = slices.Concat([]string{cmd.Path, loader.ExecCommand, v.Dir}, v.Paths, []string{"--"}, cmd.Args)
	return nil
}

// Enter builds the view that Apply has described in args, and replaces this process with the command. If there is no
// command, it returns once the view is built.
func Enter(args []string) error {
	end := slices.Index(args, "--")
	if end < 1 {
		return errors.New("this command is for stoke run's own use")
	}
	return enter(&View{Dir: args[0], Paths: args[1:end]}, args[end+1:])
}

var trial struct {
	once sync.Once
	err  error
}

// Check returns the reason why this machine cannot make a view, if there is one. The first call tries to make one in
// scratch, because a system may allow namespaces and still refuse mounts in them.
func Check(scratch string) error {
	trial.once.Do(func() { trial.err = try(scratch) })
	return trial.err
}

func try(scratch string) error {
	dir, err := os.MkdirTemp(scratch, "trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cmd := &exec.Cmd{}
	if err := (&View{Dir: dir}).Apply(cmd); err != nil {
		return err
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("this system allows no mounts in a user namespace: %s", strings.TrimPrefix(err.Error(), "fork/exec "+cmd.Path+": "))
	}
	return nil
}
