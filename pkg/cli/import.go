package cli

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"stoke.dev/stoke/pkg/cli/internal/migrate"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

// exitIncomplete tells a script that there is output, and that it is not the whole input.
const exitIncomplete = 3

func newImport() *cobra.Command {
	var options migrate.Options
	cmd := &cobra.Command{
		Use:   "import PATH...",
		Short: "Convert Fission's and Knative's manifests into Stoke's",
		Long: `Convert Fission's and Knative's manifests into Stoke's, with no cluster.

A PATH is a Fission spec directory, any other folder of manifests, a file of YAML or JSON, or - for
standard input. The result goes to standard output. Whatever does not carry over is named on standard
error, with what to do about it, and the exit code is then 3.`,
		Example: `  stoke import specs > imported.yaml
  kubectl get ksvc -o yaml | stoke import -
  stoke import service.yaml --domain example.com --namespace trial | kubectl apply -f -`,
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("name a spec directory, a manifest, or - for standard input")
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "", "Move every object to this namespace")
	cmd.Flags().StringVar(&options.Domain, "domain", "", "Serve each public Knative Service at NAME.NAMESPACE.DOMAIN")
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return runImport(cmd, paths, options, cmp.Or(*format, view.YAML))
	}
	return cmd
}

func runImport(cmd *cobra.Command, paths []string, options migrate.Options, format view.Format) error {
	if options.Namespace != "" && len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return usagef("%q is not the name of a namespace", options.Namespace)
	}
	if options.Domain = strings.ToLower(options.Domain); options.Domain != "" && len(validation.IsDNS1123Subdomain(options.Domain)) > 0 {
		return usagef("%q is not a domain such as example.com", options.Domain)
	}
	// The whole input is live, so the collector's default would take as much memory again.
	defer debug.SetGCPercent(debug.SetGCPercent(30))
	documents, err := input.Read(paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	result, err := migrate.Convert(documents, options)
	if err != nil {
		return err
	}
	if len(result.Objects) > 0 {
		if err := view.Manifests(cmd.OutOrStdout(), format, result.Objects...); err != nil {
			return err
		}
	}
	for _, finding := range result.Findings {
		cmd.PrintErrln(terminal.Line(finding.String()))
	}

	skipped, lost := result.Count(input.Skipped), result.Count(input.Lost)
	switch {
	case len(result.Objects) == 0 && skipped > 0:
		return errors.New("nothing was converted; the lines above say why")
	case len(result.Objects) == 0:
		return fmt.Errorf("found nothing to convert in %s; name a Fission spec directory or dump, or a Knative Service", strings.Join(paths, ", "))
	case skipped+lost > 0:
		return exitError{fmt.Errorf("not everything carried over (%d converted, %d skipped, %d lost); the lines above say what to do",
			len(result.Objects), skipped, lost), exitIncomplete}
	}
	return nil
}
