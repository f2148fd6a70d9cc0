//go:build !linux

package private

import (
	"errors"
	"syscall"
)

var errNeedsLinux = errors.New("that needs Linux")

func namespaces() (*syscall.SysProcAttr, error) { return nil, errNeedsLinux }

func enter(*View, []string) error { return errNeedsLinux }
