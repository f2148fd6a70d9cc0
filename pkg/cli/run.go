package cli

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/deploy"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/local"
	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

func newRun(_ *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [FILE|DIR]",
		Short: "Serve a function on this machine, and reload it on each save",
		Long: `Serve a function on this machine, with no cluster. It runs in a copy of the files that deploy would take,
under the loader that a pod has. If a save does not load, the error is printed and the earlier code serves on.`,
		Example: `  stoke run hello.js
  stoke run ./shop --port 3000 --env MODE=test --route '/orders/{id}'`,
		Args: onePath,
	}
	server, flags := &local.Server{Env: map[string]string{}}, cmd.Flags()
	port := flags.Uint16P("port", "p", 8080, "The `number` of the port on 127.0.0.1; 0 picks a free one")
	flags.FuncP("env", "e", "Set a variable as `NAME=VALUE`; may be repeated", func(value string) error {
		name, text, ok := strings.Cut(value, "=")
		if server.Env[name] = text; !ok || name == "" {
			return errors.New("expected NAME=VALUE")
		}
		return nil
	})
	readRoutes := addRouteFlags(cmd, "Serve only this `route`, with its parameters")
	flags.Func(deploy.FlagRuntime, runtimeUsage, func(value string) error {
		server.Project.Language = project.Language(value)
		return deploy.CheckChoice(deploy.FlagRuntime, value)
	})
	completeFlag(cmd, deploy.FlagRuntime, oneOf(project.Languages...))
	flags.StringVar(&server.Project.Handler, deploy.FlagHandler, "", handlerUsage)
	flags.BoolVar(&server.Project.NoInstall, deploy.FlagNoInstall, false, noInstallUsage)
	flags.BoolVar(&server.Project.NoBuild, deploy.FlagNoBuild, false, noBuildUsage)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if server.Routes, err = readRoutes(); err != nil {
			return err
		}
		server.Path, server.Out, server.Progress = cmp.Or(append(args, ".")...), cmd.OutOrStdout(), progressOf(cmd)
		return server.Run(cmd.Context(), int(*port))
	}
	return cmd
}

// newExecLoader returns the hidden command with which "stoke run" starts this program as the exec runtime's loader. In a
// pod, the agent's binary has that role.
func newExecLoader() *cobra.Command {
	return &cobra.Command{
		Use:    loader.ExecCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv(loader.AgentEnv) == "" {
				return usagef("this command is for stoke run's own use")
			}
			code, err := loader.RunExec()
			if code != 0 && cmd.Context().Err() == nil {
				cmd.PrintErrf("The program exited with code %d\n", code)
			}
			return err
		},
	}
}
