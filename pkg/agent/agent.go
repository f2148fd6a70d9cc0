// Package agent is the sidecar of a function's pod. It loads the function, and holds the pod until that
// has drained. It is never on the request path, and has no Kubernetes client.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

// terminationLog is copied by the kubelet into the pod's status.
const terminationLog = "/dev/termination-log"

// Main runs the command that the process's arguments name.
func Main() {
	command, argument := argumentAt(1), argumentAt(2)
	if command == loader.ExecCommand {
		code, err := loader.RunExec()
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(code)
	}
	if err := run(command, argument); err != nil {
		var failure *failureError
		if errors.As(err, &failure) {
			err = errors.Join(err, failure.report(terminationLog))
		}
		log.Fatal(err)
	}
}

func argumentAt(i int) string {
	if i < len(os.Args) {
		return os.Args[i]
	}
	return ""
}

func run(command, argument string) error {
	terminating, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	switch command {
	case claim.InstallCommand:
		return install(terminating, argument)
	case claim.LoadCommand:
		return serveMounted(terminating, argument)
	case claim.WatchCommand:
		return serveImage(terminating, argument)
	default:
		return servePooled(terminating)
	}
}

// failureError makes the agent exit with the failure as its termination message. That is how the agent reports a failure
// when no controller is waiting for a reply.
type failureError struct{ *claim.Failure }

// Error leaves out the failure's message. The message may contain Secret values, which this agent does not know and so
// cannot redact.
func (*failureError) Error() string { return "the function has failed; its status says why" }

func (e *failureError) report(path string) error {
	// The kubelet truncates a termination message to this size, and truncated JSON could not be parsed at all.
	const maxBytes = 4096
	for failure := *e.Failure; ; {
		encoded, err := json.Marshal(failure)
		switch {
		case err != nil:
			return err
		case len(encoded) <= maxBytes:
			return os.WriteFile(path, encoded, 0o600)
		case len(failure.Log) > len(failure.Message):
			failure.Log = failure.Log[(len(failure.Log)+1)/2:]
		default:
			failure.Message = failure.Message[:len(failure.Message)/2]
		}
	}
}
