package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/cli/internal/kube"
)

// completionTimeout keeps a cluster that is down from freezing the shell.
const completionTimeout = 3 * time.Second

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func oneOf[T ~string](values ...T) cobra.CompletionFunc {
	var choices []string
	for _, value := range values {
		choices = append(choices, string(value))
	}
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// fromCluster returns a completion that offers the names that list finds, or nothing if the cluster cannot be read.
func fromCluster(cluster *kube.Flags, list func(context.Context, *kube.Client, []string) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		if client, err := cluster.Connect(ctx); err == nil {
			choices, _ = list(ctx, client, args) // A completion has no way to show an error.
		}
		return slices.DeleteFunc(choices, func(choice string) bool {
			return !strings.HasPrefix(choice, typed) || slices.Contains(args, choice)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func functionNames(ctx context.Context, client *kube.Client, _ []string) (names []string, _ error) {
	list, err := client.Stoke.Functions(client.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, fn := range list.Items {
		names = append(names, fn.Name)
	}
	return names, nil
}

// scheduledNames returns the names of the TimeTriggers and of the functions that they call, for the first argument only.
func scheduledNames(ctx context.Context, client *kube.Client, args []string) ([]string, error) {
	if len(args) > 0 {
		return nil, nil
	}
	list, err := client.Stoke.TimeTriggers(client.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, t := range list.Items {
		names.Insert(t.Name)
		if target := t.Spec.Target; kube.IsFunction(target, target.Name) {
			names.Insert(target.Name)
		}
	}
	return sets.List(names), nil
}

// oneFunction completes a function's name, but only as the first argument.
func oneFunction(cluster *kube.Flags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return fromCluster(cluster, functionNames)(cmd, args, typed)
	}
}

func completeClusterFlags(root *cobra.Command, cluster *kube.Flags) {
	completeFlag(root, "namespace", fromCluster(cluster, func(ctx context.Context, client *kube.Client, _ []string) (names []string, _ error) {
		list, err := client.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, namespace := range list.Items {
			names = append(names, namespace.Name)
		}
		return names, nil
	}))
	completeFlag(root, "context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := cluster.Config().RawConfig() // A broken kubeconfig offers no contexts.
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
}
