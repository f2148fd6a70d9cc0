package cli

import (
	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/kube"
)

func newPromote(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote NAME",
		Short: "Give all calls to the revision that is being released gradually",
		Long: `Finish a gradual release that "stoke deploy --canary" or "--canary-step" began, by removing the function's
rollout setting. The next deploy takes all calls at once, unless its flags or its stoke.yaml say otherwise.

To raise the share instead, deploy again with a higher --canary. "stoke rollback" calls the release off.`,
		Example: `  stoke deploy --canary 10
  stoke promote hello`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	force := cmd.Flags().Bool("force", false, "Release the revision although it has failed, or has not loaded")
	wait := cmd.Flags().Duration("wait", defaultWait, "How long to wait for the revision to get all calls; 0 does not wait")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wait < 0 {
			return usagef("--wait is negative")
		}
		w, err := newWriter(cmd, cluster)
		if err != nil {
			return err
		}
		fn, err := w.Promote(cmd.Context(), args[0], *force)
		if err != nil || *wait == 0 {
			return err
		}
		if fn, err = w.AwaitFunction(cmd.Context(), fn, *wait); err != nil {
			return explainInterrupt(cmd.Context(), w.Scope, args[0], err)
		}
		w.Progress.Printf("The revision %s gets all the calls", fn.Status.ServingRevision)
		// The deploy of the candidate could not remove an Environment that the former revision still needed.
		return w.PruneEnvironments(cmd.Context(), fn.Name, fn.Spec.Environment)
	}
	return cmd
}
