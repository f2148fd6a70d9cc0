package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/podlogs"
	"stoke.dev/stoke/pkg/cli/internal/runs"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newRuns(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs NAME [RUN]",
		Short: "List the recent runs of a scheduled function, or start one",
		Long: `List the recent runs of a function's schedules, or of one TimeTrigger, newest first.

With --now, start a run, even if the schedule is suspended, and wait for its result. Of a function's
several schedules, that runs the one named like the function. Name any other to run it.

With --logs, print what the function wrote during a run: the one with the ID RUN, or else the latest.`,
		Example: `  stoke runs report
  stoke runs report --logs
  stoke runs report report-1799803800 --logs
  stoke runs report --now --logs`,
		Args:              functionOrSchedule,
		ValidArgsFunction: fromCluster(cluster, scheduledNames),
	}
	now := cmd.Flags().Bool("now", false, "Start a run, and fail if it fails")
	wait := cmd.Flags().Duration("wait", 0, "How long --now waits for the result, by default until the run ends; 0 does not wait")
	logs := cmd.Flags().Bool("logs", false, "Print the output of a run")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// A run's ID can ask for nothing else.
		*logs = *logs || len(args) > 1
		switch {
		case *wait < 0:
			return usagef("--wait is negative")
		case cmd.Flags().Changed("wait") && !*now:
			return usagef("--wait needs --now")
		case len(args) > 1 && *now:
			return usagef("--now starts a new run, so leave out the ID")
		case *logs && cmd.Flags().Changed("wait") && *wait == 0:
			return usagef("--logs does not go with --wait 0")
		case *logs && *format != "":
			return usagef("--logs does not go with --output")
		}
		client, err := cluster.Connect(cmd.Context())
		if err != nil {
			return err
		}
		schedules, err := runs.Schedules(cmd.Context(), client, args[0])
		if err != nil {
			return err
		}
		if !*now && *logs {
			return showRun(cmd, client, args[0], strings.Join(args[1:], ""), runs.Of(schedules...))
		}
		if !*now {
			return listRuns(cmd, client.Scope, *format, args[0], schedules)
		}
		trigger, err := runs.Choose(client.Scope, args[0], schedules)
		if err != nil {
			return err
		}
		run, err := startRun(cmd, client, trigger, *wait)
		switch {
		case err != nil:
			return err
		case *logs:
			// The exit code is the run's, so that a script does not repeat a run whose log it cannot read.
			if err := printRunLog(cmd, client, run, runs.Of(schedules...)); err != nil {
				progressOf(cmd).Printf("The run's log cannot be read: %v", err)
			}
		case *format != "":
			err = view.Encode(cmd.OutOrStdout(), *format, run)
		default:
			err = view.Runs(cmd.OutOrStdout(), time.Now(), *run)
		}
		return cmp.Or(err, runs.Failure(client.Scope, run))
	}
	return cmd
}

func functionOrSchedule(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a function or a TimeTrigger")
	}
	return functionAnd(1)(cmd, args)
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

func startRun(cmd *cobra.Command, client *kube.Client, trigger *v1.TimeTrigger, wait time.Duration) (*runs.Run, error) {
	starter := runs.Starter{Client: client, Progress: progressOf(cmd), Clock: clock.RealClock{}, ClusterTime: client.Time}
	run, err := starter.Request(cmd.Context(), trigger)
	if err != nil {
		return nil, err
	}
	starter.Progress.Printf("Requested the run %s", run.ID)
	if wait > 0 || !cmd.Flags().Changed("wait") {
		run, err = starter.Await(cmd.Context(), trigger, run, wait)
	}
	if err != nil && cmd.Context().Err() != nil {
		return nil, exitError{fmt.Errorf("interrupted; the run is not cancelled, so see %s", client.Scope.Command("stoke runs", trigger.Name)), exitInterrupted}
	}
	return run, err
}

// showRun prints the log of the run that has the ID, or of the latest if the ID is empty.
func showRun(cmd *cobra.Command, client *kube.Client, name, id string, list []runs.Run) error {
	i := slices.IndexFunc(list, func(run runs.Run) bool { return run.ID == id || id == "" && !run.StartTime.IsZero() })
	switch {
	case i >= 0:
		return printRunLog(cmd, client, &list[i], list)
	case id == "":
		return fmt.Errorf("%s has not run yet; start a run with %s", name, client.Scope.Command("stoke runs", name, "--now", "--logs"))
	default:
		return fmt.Errorf("%s has no recent run %q; see %s, or for older output %s",
			name, id, client.Scope.Command("stoke runs", name), client.Scope.Command("stoke logs", name, "--timestamps"))
	}
}

func printRunLog(cmd *cobra.Command, client *kube.Client, run *runs.Run, others []runs.Run) error {
	query, err := runs.LogQuery(run, others)
	if err != nil {
		return err
	}
	log, err := podlogs.Read(cmd.Context(), client, query)
	if err != nil {
		return err
	}
	if err := (&podlogs.Printer{Out: cmd.OutOrStdout()}).Print(log.Lines...); err != nil {
		return err
	}
	progress := progressOf(cmd)
	log.SayWhatIsMissing(progress)
	if len(log.Lines) == 0 {
		progress.Printf("No lines of %s were found for that time", query.Function)
	}
	progress.Printf("%s", view.RunSummary(time.Now(), run))
	return nil
}
