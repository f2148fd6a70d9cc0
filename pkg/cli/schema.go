package cli

import (
	"github.com/spf13/cobra"

	"stoke.dev/stoke/pkg/cli/internal/settings"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

func newSchema() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of stoke.yaml, for an editor",
		Example: `  stoke schema > .vscode/stoke.schema.json`,
		Args:    cobra.NoArgs,
	}
	isOverlay := cmd.Flags().Bool("overlay", false, "Print the schema of stoke.NAMESPACE.yaml, in which every field is optional")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		schema, err := settings.Schema(*isOverlay)
		if err != nil {
			return err
		}
		return view.Encode(cmd.OutOrStdout(), view.JSON, schema)
	}
	return cmd
}
