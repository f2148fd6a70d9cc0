package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newList(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List functions, with their states and URLs",
		Example: `  stoke list
  stoke list -A -o json | jq -r '.items[].metadata.name'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "List those of every namespace")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := cluster.Connect(cmd.Context())
		if err != nil {
			return err
		}
		namespace, where := client.Namespace, "The namespace "+client.Namespace
		if *everywhere {
			namespace, where = metav1.NamespaceAll, "The cluster"
		}
		functions, err := client.Stoke.Functions(namespace).List(cmd.Context(), metav1.ListOptions{})
		if err == nil && len(functions.Items) == 0 && !*everywhere {
			// Not everyone may read namespaces, so every error but NotFound is ignored.
			if _, err := client.Kube.CoreV1().Namespaces().Get(cmd.Context(), namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				return fmt.Errorf("the namespace %q does not exist; see %s", namespace, client.Scope.ListEverywhere())
			}
		}
		switch {
		case err != nil:
			return err
		case *format != "":
			return view.List(cmd.OutOrStdout(), *format, view.Objects(functions.Items)...)
		case len(functions.Items) == 0:
			progressOf(cmd).Printf("%s has no functions; make one with %s", where, client.Scope.Command("stoke deploy"))
			return nil
		}
		routes, err := client.Stoke.HTTPTriggers(namespace).List(cmd.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		return view.Functions(cmd.OutOrStdout(), time.Now(), functions.Items, routes.Items, *everywhere)
	}
	return cmd
}
