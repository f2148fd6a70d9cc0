package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func addOutputFlag(cmd *cobra.Command) *view.Format {
	format := new(view.Format)
	cmd.Flags().FuncP("output", "o", "Print in this `format`: json or yaml", func(value string) error {
		if *format = view.Format(strings.ToLower(value)); *format != view.JSON && *format != view.YAML {
			return errors.New("expected json or yaml")
		}
		return nil
	})
	completeFlag(cmd, "output", oneOf(view.JSON, view.YAML))
	return format
}

// addRouteFlags adds --route, --strip-prefix and --async. It stores the last in mode, and returns a function that reads the routes
// after the flags are parsed.
func addRouteFlags(cmd *cobra.Command, usage string, mode *v1.AsyncMode) func() ([]v1.HTTPTriggerSpec, error) {
	texts := cmd.Flags().StringArray("route", nil, usage+", as '[METHODS ][HOST]/PATH[/*]'; may be repeated")
	stripPrefix := cmd.Flags().Bool("strip-prefix", false, "Remove what comes before a route's /* from the path that the function sees")
	cmd.Flags().Func("async", "Answer the routes' calls with a 202, and run them later; or, as --async=`mode`, never or on-request", func(value string) error {
		modes := map[string]v1.AsyncMode{"always": v1.AsyncAlways, "true": v1.AsyncAlways, "never": v1.AsyncNever, "false": v1.AsyncNever, "onrequest": v1.AsyncOnRequest}
		*mode = modes[strings.ReplaceAll(strings.ToLower(value), "-", "")]
		if *mode == "" {
			return errors.New("expected always, never or on-request")
		}
		return nil
	})
	cmd.Flags().Lookup("async").NoOptDefVal = "always"
	return func() (routes []v1.HTTPTriggerSpec, _ error) {
		hasPrefix := false
		for _, text := range *texts {
			route, err := manifest.ParseRoute(text, *stripPrefix)
			if err != nil {
				return nil, usageError{err}
			}
			route.Async = *mode
			routes, hasPrefix = append(routes, route), hasPrefix || route.Prefix != ""
		}
		if *stripPrefix && !hasPrefix {
			return nil, usagef("--strip-prefix needs a --route that ends in /*")
		}
		return routes, nil
	}
}

// functionAnd accepts a function's name, followed by at most the given number of further arguments.
func functionAnd(more int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New("name a function")
		case len(args) > 1+more:
			return fmt.Errorf("%q is one argument too many", args[1+more])
		default:
			return checkName(args[0])
		}
	}
}

func checkName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 {
		return fmt.Errorf("%q is no function's name, which has up to 63 lower-case letters, digits and hyphens, and starts with a letter", name)
	}
	return nil
}

// onePath takes a file or a folder, or nothing for the current one.
func onePath(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		if schedule, _ := cmd.Flags().GetString("schedule"); len(strings.Fields(schedule)) == 1 {
			return errors.New("put the schedule in quotes, as in --schedule '0 9 * * *', and name one file or folder")
		}
		if cmd.Flags().Changed("async") {
			return errors.New("name one file or folder, and give a mode as in --async=on-request")
		}
		return errors.New("name one file or folder, in quotes if its name has spaces")
	}
	// A script's variable that is not set must not stand for the current folder.
	if len(args) == 1 && args[0] == "" {
		return errors.New("the name of the file or folder is empty")
	}
	return nil
}
