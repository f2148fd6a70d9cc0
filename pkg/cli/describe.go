package cli

import (
	"time"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newDescribe(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show whether a function works, and why not",
		Example: `  stoke describe hello
  stoke describe hello -o yaml`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, fn, err := connectTo(cmd, cluster, args[0])
		if err != nil {
			return err
		}
		report := view.Gather(cmd.Context(), client, fn)
		if *format == "" {
			report.AddBacklog(gateway.NewUsageReader(client).Backlogs(cmd.Context()))
			return report.Describe(cmd.OutOrStdout(), time.Now())
		}
		for _, err := range report.Unread {
			progressOf(cmd).Printf("Not read: %v", err)
		}
		return view.List(cmd.OutOrStdout(), *format, report.Objects()...)
	}
	return cmd
}
