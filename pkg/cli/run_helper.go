package cli

import (
	"os"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/local/private"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

// exitKilled is the exit code after SIGKILL. It is not reported, because the loader ends a program that way at each reload.
const exitKilled = 137

// newExecLoader returns the hidden command with which "stoke run" starts this program again. With no arguments, it is the
// exec runtime's loader, a role that the agent's binary has in a pod. With arguments, it mounts a function's files and then
// starts the loader that they name.
func newExecLoader() *cobra.Command {
	return &cobra.Command{
		Use:                loader.ExecCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return private.Enter(args)
			}
			if os.Getenv(loader.AgentEnv) == "" {
				return usagef("this command is for stoke run's own use")
			}
			code, err := loader.RunExec()
			if code != 0 && code != exitKilled && cmd.Context().Err() == nil {
				cmd.PrintErrf("The program exited with code %d\n", code)
			}
			return err
		},
	}
}
