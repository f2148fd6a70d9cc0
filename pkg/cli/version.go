package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/view"
)

// release is set by a release's build: -ldflags "-X stoke.dev/stoke/pkg/cli.release=v1.2.3".
var release string

func newVersion() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version of this command",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *format != "" {
			return view.Encode(cmd.OutOrStdout(), *format, map[string]string{"version": ownVersion(), "platform": platform})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "stoke", ownVersion(), platform)
		return err
	}
	return cmd
}

func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
