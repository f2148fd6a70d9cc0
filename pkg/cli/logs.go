package cli

import (
	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/podlogs"
)

func newLogs(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a function's pods have written",
		Long: `Print what a function's pods have written, in the order of time. Kubernetes keeps a log only as long as
its pod, so a function that is asleep has none; --follow waits for pods, and joins each as it comes.`,
		Example: `  stoke logs hello -f
  stoke logs shop --since 10m --prefix=false | jq .`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	printer := &podlogs.Printer{}
	follow := cmd.Flags().BoolP("follow", "f", false, "Go on printing until interrupted")
	cmd.Flags().Int64Var(&printer.Tail, "tail", -1, "Start with this many of each pod's last lines; -1 is all")
	cmd.Flags().DurationVar(&printer.Since, "since", 0, "Start this long ago, as in 10m")
	cmd.Flags().BoolVar(&printer.Prefix, "prefix", true, "Start each line with its pod's name")
	cmd.Flags().BoolVar(&printer.Timestamps, "timestamps", false, "Give each line's time")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if printer.Client, _, err = connectTo(cmd, cluster, args[0]); err != nil {
			return err
		}
		printer.Function, printer.Out, printer.Progress = args[0], cmd.OutOrStdout(), progressOf(cmd)
		if *follow {
			return printer.Follow(cmd.Context())
		}
		return printer.Print(cmd.Context())
	}
	return cmd
}
