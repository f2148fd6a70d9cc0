package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
)

func newRollback(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Return a function to an earlier revision",
		Long: `Give a function the code and settings of an earlier revision: by default the last one that worked, or
one whose number or name "stoke history" shows. Scaling and triggers stay as they are.

During a gradual release, this calls the release off. A rollback itself is never gradual.`,
		Example: `  stoke rollback hello
  stoke rollback hello 3`,
		Args:              functionAnd(1),
		ValidArgsFunction: fromCluster(cluster, functionThenRevision),
	}
	wait := cmd.Flags().Duration("wait", defaultWait, "How long to wait for the revision to answer; 0 does not wait")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wait < 0 {
			return usagef("--wait is negative")
		}
		w, err := newWriter(cmd, cluster)
		if err != nil {
			return err
		}
		fn, err := w.Rollback(cmd.Context(), args[0], strings.Join(args[1:], ""))
		if err != nil {
			return err
		}
		if !rollout.IsOurs(fn) {
			w.Progress.Printf("stoke deploy did not make %s, so applying its manifest again will undo this", fn.Name)
		}
		if *wait > 0 {
			if fn, err = w.AwaitFunction(cmd.Context(), fn, *wait); err != nil {
				return explainInterrupt(cmd.Context(), w.Scope, args[0], err)
			}
			w.Progress.Printf("Ready, with the revision %s", fn.Status.ServingRevision)
		}
		// The rollback is done, so it does not fail for lack of the right to list routes.
		routes, err := w.RoutesOf(cmd.Context(), fn.Name)
		if err != nil {
			w.Progress.Printf("The routes cannot be read, so they may send their requests elsewhere: %v", err)
		}
		printDiversions(w, fn, routes)
		return nil
	}
	return cmd
}

func functionThenRevision(ctx context.Context, client *kube.Client, args []string) (names []string, _ error) {
	if len(args) == 0 {
		return functionNames(ctx, client, args)
	}
	fn, err := client.Function(ctx, args[0])
	if err != nil || len(args) > 1 {
		return nil, err
	}
	revisions, err := client.Revisions(ctx, fn)
	for _, revision := range revisions {
		names = append(names, revision.Name)
	}
	return names, err
}
