package cli

import (
	"errors"

	"github.com/spf13/cobra"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newDelete(cluster *kube.Flags) *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME...",
		Short: "Delete functions, and what deploy made for them",
		Long: `Delete functions with their history, and the triggers and ConfigMaps that deploy made for them.
An Environment that deploy made goes with its last function. Secrets, async calls, and code in a registry stay.`,
		Example: `  stoke delete hello`,
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) == 0 {
				return errors.New("name a function")
			}
			for _, name := range names {
				if err := checkName(name); err != nil {
					return err
				}
			}
			return nil
		},
		ValidArgsFunction: fromCluster(cluster, functionNames),
		RunE: func(cmd *cobra.Command, names []string) error {
			w, err := newWriter(cmd, cluster)
			if err != nil {
				return err
			}
			// Look up every function first, so that nothing is deleted if one name is mistyped.
			functions := make([]*v1.Function, len(names))
			for i, name := range names {
				if functions[i], err = w.Function(cmd.Context(), name); err != nil {
					return err
				}
			}
			backlogs, _ := gateway.NewUsageReader(w.Client).Backlogs(cmd.Context()) // A function can be deleted with the store down.
			for _, fn := range functions {
				if err := w.Delete(cmd.Context(), fn); err != nil {
					return err
				}
				if left := backlogs[fn.Name].Backlog(); left > 0 {
					w.Progress.Printf("%s had %s, which a later function of that name would get; end them with %s",
						fn.Name, view.Count(left, "unfinished async call"), w.Scope.Command("stoke calls cancel", fn.Name, "--all"))
				}
			}
			return nil
		},
	}
}
