package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/top"
	"stoke.dev/stoke/pkg/cli/internal/view"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
)

const (
	topInterval  = time.Second
	maxTopWindow = 10 * time.Minute
)

// topCommand is one run of "stoke top".
type topCommand struct {
	names  []string
	window time.Duration

	client  *kube.Client
	reader  *gateway.UsageReader
	history top.History

	// backlogs is nil if the store did not answer for the last sample.
	backlogs map[string]callapi.Counts
}

func newTop(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [NAME...]",
		Short: "Watch functions' calls, errors, latency, cold starts and pods",
		Long: `Watch the calls that the gateways pass to the namespace's functions, once a second, until interrupted.
If the output is no terminal, measure for one window and print one table.

  ACTIVE     calls that are in a pod, or are waiting for one
  ERRORS     the share of replies with a 5xx, from the function or from the gateway
  MEAN, P99  the time until a reply starts, including any cold start
  COLD       calls that have found no pod since this command began
  BACKLOG    async calls that have not ended, if any function has had one
  DEAD       async calls that are dead letters`,
		Example: `  stoke top
  stoke top shop --once --window 30s -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			for _, name := range args {
				if err := checkName(name); err != nil {
					return err
				}
			}
			return nil
		},
		ValidArgsFunction: fromCluster(cluster, functionNames),
	}
	t := &topCommand{}
	cmd.Flags().DurationVar(&t.window, "window", 5*time.Second, "How far back the rate, the errors and the latency go")
	once := cmd.Flags().Bool("once", false, "Measure for one window, print one table, and exit")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.window < topInterval || t.window > maxTopWindow {
			return usagef("--window must be from %s to %s", topInterval, maxTopWindow)
		}
		if t.client, err = cluster.Connect(cmd.Context()); err != nil {
			return err
		}
		t.names, t.reader = args, gateway.NewUsageReader(t.client)
		if screen := top.ScreenOf(cmd.OutOrStdout()); screen != nil && !*once && *format == "" {
			defer screen.Close()
			return t.watch(cmd.Context(), screen)
		}
		return t.printOnce(cmd, *format)
	}
	return cmd
}

// begin takes the first report, and refuses a name that no gateway knows.
func (t *topCommand) begin(ctx context.Context) (*usage.Report, error) {
	report, err := t.sample(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range t.names {
		if !slices.ContainsFunc(t.rows(), func(row top.Row) bool { return row.Name == name }) {
			return nil, fmt.Errorf("the gateways know no function %q in the namespace %s; see %s", name, t.client.Namespace, t.client.Scope.Command("stoke list"))
		}
	}
	return report, nil
}

func (t *topCommand) sample(ctx context.Context) (*usage.Report, error) {
	report, err := t.reader.Read(ctx)
	if err == nil {
		t.history.Add(report)
		t.backlogs, _ = t.reader.Backlogs(ctx) // The other figures need no store.
	}
	return report, err
}

func (t *topCommand) rows() []top.Row {
	rows := slices.DeleteFunc(t.history.Rows(), func(row top.Row) bool { return len(t.names) > 0 && !slices.Contains(t.names, row.Name) })
	for i, row := range rows {
		if counts, ok := t.backlogs[track.Name(row.Name, row.IsCandidate)]; ok {
			rows[i].Backlog, rows[i].DeadLetters = new(counts.Backlog()), &counts.Failed
		}
	}
	return rows
}

func (t *topCommand) printOnce(cmd *cobra.Command, format view.Format) error {
	ctx, progress := cmd.Context(), progressOf(cmd)
	t.history = top.History{Window: 1, Length: 1}
	first, err := t.begin(ctx)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(t.window):
	}
	last, err := t.sample(ctx)
	if err != nil {
		return err
	}
	// A gateway that has started or stopped in between has no two totals to compare.
	missing := gatewaysOf(first).SymmetricDifference(gatewaysOf(last)).Insert(first.Missing...).Insert(last.Missing...)
	if missing.Len() > 0 {
		progress.Printf("%s", describeMissing(missing))
	}
	switch rows := t.rows(); {
	case format != "":
		return view.Encode(cmd.OutOrStdout(), format, rows)
	case len(rows) == 0:
		progress.Printf("The namespace %s has no functions; make one with %s", t.client.Namespace, t.client.Scope.Command("stoke deploy"))
		return nil
	default:
		_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(top.Table(rows, 0), "\n"))
		return err
	}
}

// watch goes on through any error after the first report, since a gateway or the API server may be restarting.
func (t *topCommand) watch(ctx context.Context, screen *top.Screen) error {
	window := int(t.window / topInterval)
	t.history = top.History{Window: window, Length: max(window, top.MaxChartWidth)}
	report, err := t.begin(ctx)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(topInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		heading := fmt.Sprintf("The namespace %s at %s, over the last %s; Ctrl-C quits", t.client.Namespace, time.Now().Format(time.TimeOnly), t.window)
		if err != nil {
			heading = "These figures are out of date: " + err.Error()
		} else if len(report.Missing) > 0 {
			heading = describeMissing(sets.New(report.Missing...))
		}
		if err := screen.Draw(heading, t.rows()); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
			report, err = t.sample(ctx)
		}
	}
	return nil
}

func gatewaysOf(report *usage.Report) sets.Set[string] {
	names := sets.New[string]()
	for _, gateway := range report.Gateways {
		names.Insert(gateway.Name)
	}
	return names
}

func describeMissing(gateways sets.Set[string]) string {
	return "These figures may be too low, because they lack the calls through " + strings.Join(sets.List(gateways), ", ")
}
