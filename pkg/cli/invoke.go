package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/invoke"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/function/track"
)

type invocation struct {
	method, data                   string
	headers                        []string
	include, isRouted, toCandidate bool
}

func newInvoke(cluster *kube.Flags) *cobra.Command {
	var call invocation
	cmd := &cobra.Command{
		Use:   "invoke NAME [PATH]",
		Short: "Call a function and print its reply",
		Long: `Call a function through the Kubernetes API, so it needs no route, Ingress or port-forward. Both bodies
are streamed byte for byte; on a terminal, the reply's control characters are spelled out.

The exit code is 4 or 5 if the function answers with a 4xx or a 5xx, and 1 if it gives no whole answer.`,
		Example: `  stoke invoke hello
  stoke invoke shop '/orders?open=true' -H 'Authorization: Bearer 123'
  stoke invoke shop /orders -d '{"item": "tea"}'
  stoke invoke resize -d @photo.jpg > small.jpg
  stoke invoke orders /orders/42 --routed`,
		Args:              functionAnd(1),
		ValidArgsFunction: oneFunction(cluster),
		RunE: func(cmd *cobra.Command, args []string) error {
			return call.run(cmd, cluster, args[0], strings.Join(args[1:], ""))
		},
	}
	cmd.Flags().StringVarP(&call.method, "method", "X", "", "The method (default GET, or POST with --data)")
	cmd.Flags().StringVarP(&call.data, "data", "d", "", "The body; @FILE reads a file, and @- standard input")
	cmd.Flags().StringArrayVarP(&call.headers, "header", "H", nil, "A header, as `'NAME: VALUE'`; may be repeated")
	cmd.Flags().BoolVarP(&call.include, "include", "i", false, "Print the reply's status and headers, on standard error")
	cmd.Flags().BoolVar(&call.isRouted, "routed", false, "Go by the routes, as a client does, so that PATH's parameters arrive")
	cmd.Flags().BoolVar(&call.toCandidate, "candidate", false, "Call the revision that is being released gradually, whatever its share")
	return cmd
}

func (c *invocation) run(cmd *cobra.Command, cluster *kube.Flags, name, path string) error {
	request, err := c.newRequest(cmd, path)
	if err != nil {
		return err
	}
	client, fn, err := connectTo(cmd, cluster, name)
	if err != nil {
		return err
	}
	switch record := fn.Status.Rollout; {
	case !c.toCandidate:
	case !record.HasCandidate():
		return fmt.Errorf("%s has no revision that is being released gradually; leave out --candidate", name)
	case !record.Candidate.Loaded:
		// The pods of a candidate that it has replaced would answer in its place.
		return fmt.Errorf("the revision %s has not loaded; see %s", record.To, client.Scope.Command("stoke describe", name))
	}
	response, err := invoke.Send(client, track.Name(fn.Name, c.toCandidate), request, c.isRouted)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return c.print(cmd, client.Scope, name, response)
}

func (c *invocation) newRequest(cmd *cobra.Command, path string) (*http.Request, error) {
	method := http.MethodGet
	if cmd.Flags().Changed("data") {
		method = http.MethodPost
	}
	request, err := invoke.NewRequest(cmd.Context(), cmp.Or(c.method, method), path, c.headers)
	switch {
	case err != nil:
		return nil, usageError{err}
	case c.toCandidate && c.isRouted:
		return nil, usagef("--candidate does not go with --routed")
	case request.Header.Get("Host") != "" && !c.isRouted:
		return nil, usagef("the Host names the function, so another one needs --routed")
	default:
		return request, invoke.SetBody(request, c.data, cmd.InOrStdin())
	}
}

func (c *invocation) print(cmd *cobra.Command, scope kube.Scope, name string, response *http.Response) error {
	if c.include {
		invoke.PrintHead(progressOf(cmd), response)
	}
	if err := invoke.PrintBody(cmd.OutOrStdout(), scope, name, response); err != nil {
		return err
	}
	switch class := response.StatusCode / 100; class {
	case 4:
		return exitError{fmt.Errorf("%s answered %s", name, response.Status), class}
	case 5:
		return exitError{fmt.Errorf("%s answered %s; see %s", name, response.Status, scope.Command("stoke logs", name)), class}
	default:
		return nil
	}
}
