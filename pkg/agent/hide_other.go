//go:build !linux

package agent

import "errors"

func hideFromOtherProcesses() error { return errors.ErrUnsupported }
