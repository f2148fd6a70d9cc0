package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/cli/internal/calls"
	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/invoke"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/view"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

func newCalls(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "calls",
		Short: "List, read, retry, cancel and purge a function's async calls",
		Long: `List, read, retry, cancel and purge a function's async calls. They outlive their function.

  Delayed    waits for its X-Stoke-Delay, or for a retry
  Queued     is due, and waits for its turn or for a pod
  Running    has been taken from the queue
  Succeeded  got a 2xx
  Failed     is a dead letter
  Cancelled  was ended by "stoke calls cancel"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%q is not list, get, retry, cancel or purge; to list a function's calls, put list before its name", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newCallsList(cluster), newCallsGet(cluster), newCallsRetry(cluster), newCallsCancel(cluster), newCallsPurge(cluster))
	return cmd
}

// callsOf is the async calls of one function, which need not exist.
type callsOf struct {
	*callapi.Client
	cluster  *kube.Client
	function string
}

func connectToCalls(ctx context.Context, cluster *kube.Flags, function string) (callsOf, error) {
	client, err := cluster.Connect(ctx)
	if err != nil {
		return callsOf{}, err
	}
	api, err := gateway.CallClient(client)
	return callsOf{Client: api, cluster: client, function: function}, err
}

func (c callsOf) ref(id string) callapi.Ref { return callapi.Ref{Function: c.function, ID: id} }

func (c callsOf) explain(id string, err error) error {
	if errors.Is(err, callapi.ErrNotFound) {
		return fmt.Errorf("%s has no call %s, or it is no longer kept; see %s", c.function, id, c.cluster.Scope.Command("stoke calls list", c.function))
	}
	return err
}

func checkCallIDs(ids []string) error {
	for _, id := range ids {
		if !callapi.IsID(id) {
			return fmt.Errorf("%q is no call's ID, which has 20 lower-case letters and digits", id)
		}
	}
	return nil
}

func newCallsList(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list NAME",
		Short: "List a function's async calls, the most recently changed first",
		Example: `  stoke calls list hook
  stoke calls list hook --state failed --limit 0 -o json`,
		Args:              functionAnd(0),
		ValidArgsFunction: oneFunction(cluster),
	}
	var state callapi.State
	cmd.Flags().Func("state", "List only the calls in this `state`; failed lists the dead letters", func(value string) (err error) {
		state, err = calls.ParseState(value)
		return err
	})
	completeFlag(cmd, "state", oneOf(callapi.States...))
	limit := cmd.Flags().Uint16("limit", 50, "List at most this `number` of calls; 0 lists all")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		c, err := connectToCalls(ctx, cluster, args[0])
		if err != nil {
			return err
		}
		list, err := calls.List(ctx, c.Client, c.function, state, int(*limit))
		if err == nil && len(list) == 0 {
			err = c.checkKnown(ctx)
		}
		switch {
		case err != nil:
			return err
		case *format != "":
			err = view.Encode(cmd.OutOrStdout(), *format, list)
		case len(list) > 0:
			err = view.Calls(cmd.OutOrStdout(), time.Now(), list)
		case state != "":
			progressOf(cmd).Printf("%s has no calls in the state %s", c.function, state)
		default:
			progressOf(cmd).Printf("%s has no async calls; make one with %s", c.function, c.cluster.Scope.Command("stoke invoke", c.function, "--async"))
		}
		if len(list) > 0 && len(list) == int(*limit) {
			progressOf(cmd).Printf("There may be more; --limit 0 lists all")
		}
		return err
	}
	return cmd
}

// checkKnown tells a misspelt name from a function with nothing to list.
func (c callsOf) checkKnown(ctx context.Context) error {
	if others, err := c.List(ctx, c.function, callapi.Query{Limit: 1}); err != nil || len(others) > 0 {
		return err
	}
	if _, err := c.cluster.Stoke.ServerlessServices(c.cluster.Namespace).Get(ctx, c.function, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return nil
	}
	_, err := c.cluster.Function(ctx, c.function)
	return err
}

func newCallsGet(cluster *kube.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME ID",
		Short: "Show one async call, or print its request's or its reply's body",
		Example: `  stoke calls get hook 5qzw7kd2m4xa3vbn6tce
  stoke calls get hook 5qzw7kd2m4xa3vbn6tce --request > payload.json`,
		Args: cobra.MatchAll(functionAnd(1), func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a function, and then one of its calls by ID")
			}
			return checkCallIDs(args[1:])
		}),
		ValidArgsFunction: oneFunction(cluster),
	}
	request := cmd.Flags().Bool("request", false, "Print the request's body, which is kept until the call succeeds or is cancelled")
	reply := cmd.Flags().Bool("reply", false, "Print the body of the function's reply")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *request && *reply || (*request || *reply) && *format != "" {
			return usagef("give only one of --request, --reply and --output")
		}
		c, err := connectToCalls(cmd.Context(), cluster, args[0])
		if err != nil {
			return err
		}
		call, err := c.Get(cmd.Context(), c.ref(args[1]))
		var body []byte
		switch {
		case err != nil:
		case *request && call.State.HasEnded() && call.State != callapi.Failed:
			return fmt.Errorf("the call is %s, so its request's body is no longer kept", call.State)
		case *reply && call.Reply == nil:
			return fmt.Errorf("the call is %s, and has no reply; see %s", call.State, c.cluster.Scope.Command("stoke calls get", c.function, call.ID))
		case *request:
			body, err = c.RequestBody(cmd.Context(), call.Ref)
		case *reply:
			body, err = c.ReplyBody(cmd.Context(), call.Ref)
		case *format != "":
			return view.Encode(cmd.OutOrStdout(), *format, call)
		default:
			return view.Call(cmd.OutOrStdout(), time.Now(), c.cluster.Scope, call)
		}
		if err != nil {
			return c.explain(args[1], err)
		}
		return invoke.CopyBody(cmd.OutOrStdout(), bytes.NewReader(body))
	}
	return cmd
}
