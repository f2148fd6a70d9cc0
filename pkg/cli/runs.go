package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/runs"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newRuns(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs NAME",
		Short: "List the recent runs of a scheduled function, or start one",
		Long: `List the recent runs of a function's schedules, or of one TimeTrigger, newest first.

With --now, start a run, even if the schedule is suspended, and wait for its result. Of a function's
several schedules, that runs the one named like the function. Name any other to run it.`,
		Example: `  stoke runs report
  stoke runs report --now`,
		Args:              functionOrSchedule,
		ValidArgsFunction: fromCluster(cluster, scheduledNames),
	}
	now := cmd.Flags().Bool("now", false, "Start a run, and fail if it fails")
	wait := cmd.Flags().Duration("wait", 0, "How long --now waits for the result, by default until the run ends; 0 does not wait")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *wait < 0:
			return usagef("--wait is negative")
		case cmd.Flags().Changed("wait") && !*now:
			return usagef("--wait needs --now")
		}
		client, err := cluster.Connect(cmd.Context())
		if err != nil {
			return err
		}
		schedules, err := runs.Schedules(cmd.Context(), client, args[0])
		if err != nil {
			return err
		}
		if !*now {
			return listRuns(cmd, client.Scope, *format, args[0], schedules)
		}
		trigger, err := runs.Choose(client.Scope, args[0], schedules)
		if err != nil {
			return err
		}
		return startRun(cmd, client, *format, trigger, *wait)
	}
	return cmd
}

func functionOrSchedule(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a function or a TimeTrigger")
	}
	return functionAnd(0)(cmd, args)
}

func listRuns(cmd *cobra.Command, scope kube.Scope, format view.Format, name string, schedules []v1.TimeTrigger) error {
	list, now := runs.Of(schedules...), time.Now()
	if format != "" {
		return view.Encode(cmd.OutOrStdout(), format, list)
	}
	if len(list) == 0 {
		progressOf(cmd).Printf("%s has not run yet; start a run with %s", name, scope.Command("stoke runs", name, "--now"))
	} else if err := view.Runs(cmd.OutOrStdout(), now, list...); err != nil {
		return err
	}
	for i := range schedules {
		for _, note := range view.ScheduleNotes(now, &schedules[i]) {
			progressOf(cmd).Printf("%s", note)
		}
	}
	return nil
}

func startRun(cmd *cobra.Command, client *kube.Client, format view.Format, trigger *v1.TimeTrigger, wait time.Duration) error {
	starter := runs.Starter{Client: client, Progress: progressOf(cmd), Clock: clock.RealClock{}, ClusterTime: client.Time}
	run, err := starter.Request(cmd.Context(), trigger)
	if err != nil {
		return err
	}
	starter.Progress.Printf("Requested the run %s", run.ID)
	if wait > 0 || !cmd.Flags().Changed("wait") {
		run, err = starter.Await(cmd.Context(), trigger, run, wait)
	}
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return exitError{fmt.Errorf("interrupted; the run is not cancelled, so see %s", client.Scope.Command("stoke runs", trigger.Name)), exitInterrupted}
	case err != nil:
		return err
	case format != "":
		err = view.Encode(cmd.OutOrStdout(), format, run)
	default:
		err = view.Runs(cmd.OutOrStdout(), time.Now(), *run)
	}
	if err != nil {
		return err
	}
	return runs.Failure(client.Scope, run)
}
