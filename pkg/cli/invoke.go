package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/term"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
	"stoke.dev/stoke/pkg/cli/internal/tunnel"
)

type invocation struct {
	method, data      string
	headers           []string
	include, isRouted bool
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
	port, host := tunnel.Activator, fn.Name+"."+fn.Namespace
	if c.isRouted {
		routes, err := client.Routes(cmd.Context(), name)
		if err != nil {
			return err
		} else if len(routes) == 0 {
			return fmt.Errorf("%s has no route; leave out --routed", name)
		}
		port, host = tunnel.Public, cmp.Or(request.Header.Get("Host"), strings.Replace(routes[0].Spec.Host, "*", name, 1), host)
	}
	request.URL.Host, request.Host = host, host

	response, err := tunnel.Transport(client, port).RoundTrip(request)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the connection to the gateway broke before %s replied; it may have run, so see \"stoke logs %[1]s\"", name)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	return c.print(cmd, name, response)
}

func (c *invocation) newRequest(cmd *cobra.Command, path string) (*http.Request, error) {
	method := http.MethodGet
	if cmd.Flags().Changed("data") {
		method = http.MethodPost
	}
	// The host comes later. A space in a query would end the request's first line.
	target := "http://gateway/" + strings.ReplaceAll(strings.TrimPrefix(path, "/"), " ", "%20")
	request, err := http.NewRequestWithContext(cmd.Context(), cmp.Or(strings.ToUpper(c.method), method), target, nil)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, usagef("%q is no path: %w", path, failure.Err)
	} else if err != nil {
		return nil, usagef("%q is no method", c.method)
	}
	for _, header := range c.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, usagef("%q is not a header such as 'Accept: text/plain'", header)
		}
		request.Header.Add(name, strings.TrimSpace(value))
	}
	if request.Header.Get("Host") != "" && !c.isRouted {
		return nil, usagef("the Host names the function, so another one needs --routed")
	}
	if c.data == "" {
		return request, nil
	}
	contentType, err := c.setBody(request, cmd.InOrStdin())
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	}
	return request, err
}

// setBody returns the body's type, if that is plain to see.
func (c *invocation) setBody(request *http.Request, stdin io.Reader) (contentType string, err error) {
	name, isFile := strings.CutPrefix(c.data, "@")
	if !isFile {
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader(c.data)), int64(len(c.data))
		if json.Valid([]byte(c.data)) {
			return "application/json", nil
		}
		return "text/plain; charset=utf-8", nil
	}
	if name == "-" {
		request.Body, request.ContentLength = io.NopCloser(stdin), -1
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("%w; after an @, --data takes a file", err)
	}
	request.Body = file
	info, err := file.Stat()
	switch {
	case err != nil:
		return "", err
	case info.IsDir():
		return "", fmt.Errorf("%s is a folder; after an @, --data takes a file", name)
	case info.Mode().IsRegular():
		// Some frameworks read no body whose length they are not told.
		request.ContentLength = info.Size()
	}
	return mime.TypeByExtension(filepath.Ext(name)), nil
}

func (c *invocation) print(cmd *cobra.Command, name string, response *http.Response) error {
	if c.include {
		progress := progressOf(cmd)
		progress.Printf("%s", response.Status)
		for _, header := range slices.Sorted(maps.Keys(response.Header)) {
			for _, value := range response.Header[header] {
				progress.Printf("%s: %s", header, value)
			}
		}
	}
	if refusal := response.Header.Get(stoke.ErrorHeader); refusal != "" {
		const maxBytes = 1 << 10
		why, _ := io.ReadAll(io.LimitReader(response.Body, maxBytes)) // The header has said enough.
		return fmt.Errorf(`the gateway answered %d %s: %s; see "stoke describe %s"`, response.StatusCode, refusal, strings.TrimRight(string(why), ".\n"), name)
	}
	if err := copyReply(cmd.OutOrStdout(), response.Body); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf(`the reply was cut short; see "stoke logs %s"`, name)
	} else if err != nil {
		return err
	}
	switch class := response.StatusCode / 100; class {
	case 4:
		return exitError{fmt.Errorf("%s answered %s", name, response.Status), class}
	case 5:
		return exitError{fmt.Errorf(`%s answered %s; see "stoke logs %[1]s"`, name, response.Status), class}
	default:
		return nil
	}
}

func copyReply(out io.Writer, body io.Reader) error {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return terminal.Copy(out, body)
	}
	_, err := io.Copy(out, body)
	return err
}
