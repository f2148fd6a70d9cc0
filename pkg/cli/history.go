package cli

import (
	"time"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newHistory(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "history NAME",
		Short:             "List the revisions that a function can be rolled back to",
		Example:           `  stoke history hello`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, fn, err := connectTo(cmd, cluster, args[0])
		if err != nil {
			return err
		}
		history, err := rollout.History(cmd.Context(), client, fn)
		if err != nil {
			return err
		}
		if *format != "" {
			return view.Encode(cmd.OutOrStdout(), *format, history)
		}
		return view.History(cmd.OutOrStdout(), time.Now(), history)
	}
	return cmd
}
