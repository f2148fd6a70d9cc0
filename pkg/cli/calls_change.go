package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/calls"
	"stoke.dev/stoke/pkg/cli/internal/invoke"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/view"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// callChange is what "retry" or "cancel" does to a call.
type callChange struct {
	apply func(context.Context, callapi.Ref) error

	// from are the states that --all selects. done begins the report, and wrongState ends the error for a call in another state.
	from             []callapi.State
	done, wrongState string
}

// addCallSelection lets a command take either IDs or --all.
func addCallSelection(cmd *cobra.Command, cluster *kube.Flags, allUsage string) {
	all := cmd.Flags().Bool("all", false, allUsage)
	cmd.ValidArgsFunction = oneFunction(cluster)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := functionAnd(len(args))(cmd, args); err != nil {
			return err
		}
		if *all == (len(args) > 1) {
			return errors.New("after the function's name, give either the calls' IDs or --all")
		}
		return checkCallIDs(args[1:])
	}
}

// change goes on after an ID that cannot be changed. With no IDs, it changes all calls.
func (c callsOf) change(cmd *cobra.Command, ids []string, change callChange) (err error) {
	var changed int64
	if len(ids) == 0 {
		if changed, err = calls.ChangeAll(cmd.Context(), c.Client, c.function, change.from, change.apply); changed == 0 && err == nil {
			err = c.checkKnown(cmd.Context())
		}
	}
	for _, id := range ids {
		switch failure := change.apply(cmd.Context(), c.ref(id)); {
		case failure == nil:
			changed++
		case errors.Is(failure, callapi.ErrWrongState):
			err = errors.Join(err, fmt.Errorf("the call %s %s; see %s", id, change.wrongState, c.cluster.Scope.Command("stoke calls get", c.function, id)))
		default:
			err = errors.Join(err, c.explain(id, failure))
		}
	}
	if changed > 0 || err == nil {
		progressOf(cmd).Printf("%s %s of %s", change.done, view.Count(changed, "call"), c.function)
	}
	return err
}

func newCallsRetry(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry NAME [ID...]",
		Short: "Queue dead letters again",
		Long: `Queue dead letters again, each with its own ID and with as many attempts as a new call.

A dead letter no longer has the credentials that were in its headers. If the function needs them, give them with --header.`,
		Example: `  stoke calls retry hook --all
  stoke calls retry hook 5qzw7kd2m4xa3vbn6tce -H 'Authorization: Bearer 123'`,
	}
	addCallSelection(cmd, cluster, "Retry all of the function's dead letters")
	headers := cmd.Flags().StringArrayP("header", "H", nil, "A header to set, as `'NAME: VALUE'`; may be repeated")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		header, err := invoke.ParseHeaders(*headers)
		if err != nil {
			return usageError{err}
		}
		c, err := connectToCalls(cmd.Context(), cluster, args[0])
		if err != nil {
			return err
		}
		var warning sync.Once
		retry := func(ctx context.Context, ref callapi.Ref) error {
			call, err := c.Retry(ctx, ref, header)
			if err == nil && len(call.Request.RemovedHeaders) > 0 {
				warning.Do(func() {
					progressOf(cmd).Printf("The call %s no longer has %s; if the function refuses it for that, retry it with --header", call.ID, strings.Join(call.Request.RemovedHeaders, ", "))
				})
			}
			return err
		}
		return c.change(cmd, args[1:], callChange{apply: retry, from: []callapi.State{callapi.Failed}, done: "Queued", wrongState: "is not a dead letter"})
	}
	return cmd
}

func newCallsCancel(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel NAME [ID...]",
		Short: "End async calls that have not ended",
		Long: `End async calls that have not ended. A call that is running has its connection closed, but its handler may go on.
A cancelled call cannot be retried, and causes no call to onFailure.`,
		Example: `  stoke calls cancel hook 5qzw7kd2m4xa3vbn6tce
  stoke calls cancel hook --all`,
	}
	addCallSelection(cmd, cluster, "Cancel all of the function's calls that are delayed, queued or running")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := connectToCalls(cmd.Context(), cluster, args[0])
		if err != nil {
			return err
		}
		cancel := func(ctx context.Context, ref callapi.Ref) error {
			_, err := c.Cancel(ctx, ref)
			return err
		}
		// Running calls come last, so that no queued call takes the place of one. A call that fails meanwhile is Delayed again.
		from := []callapi.State{callapi.Delayed, callapi.Queued, callapi.Running, callapi.Delayed}
		return c.change(cmd, args[1:], callChange{apply: cancel, from: from, done: "Cancelled", wrongState: "has already ended"})
	}
	return cmd
}

func newCallsPurge(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME --state STATE...",
		Short: "Delete a function's calls that are in some state, to free space",
		Long: `Delete all of a function's calls that are in one of the given states, with their results. This cannot be undone.

Purging the queued calls also deletes the record of each call that is running, but does not stop it.`,
		Example: `  stoke calls purge hook --state failed
  stoke calls purge hook --state succeeded,cancelled`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	var states []callapi.State
	cmd.Flags().Func("state", "Delete the calls in these `states`: failed, succeeded, cancelled, delayed or queued", func(value string) error {
		for text := range strings.SplitSeq(value, ",") {
			state, err := calls.ParseState(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			states = append(states, state)
		}
		if slices.Contains(states, callapi.Running) {
			return errors.New("running calls cannot be purged by themselves; cancel them")
		}
		return nil
	})
	completeFlag(cmd, "state", oneOf(callapi.Failed, callapi.Succeeded, callapi.Cancelled, callapi.Delayed, callapi.Queued))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(states) == 0 {
			return usagef("say which calls to delete, as in --state failed for the dead letters")
		}
		c, err := connectToCalls(cmd.Context(), cluster, args[0])
		if err == nil {
			err = c.checkKnown(cmd.Context())
		}
		if err == nil {
			err = c.Purge(cmd.Context(), c.function, states)
		}
		if err != nil {
			return err
		}
		for _, state := range states {
			progressOf(cmd).Printf("%s has no more calls in the state %s", c.function, state)
		}
		return nil
	}
	return cmd
}
