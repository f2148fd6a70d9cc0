package settings

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// suggest returns the next step for a name that is not among the known ones.
func suggest(name string, known []string) string {
	// Cobra finds the names that are a typing error away, as it does for the commands.
	parent := &cobra.Command{SuggestionsMinimumDistance: 2}
	for _, candidate := range known {
		if strings.EqualFold(candidate, strings.NewReplacer("-", "", "_", "").Replace(name)) {
			return fmt.Sprintf("did you mean %q?", candidate)
		}
		parent.AddCommand(&cobra.Command{Use: candidate, Run: func(*cobra.Command, []string) {}})
	}
	if near := parent.SuggestionsFor(name); len(near) == 1 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "expected one of " + strings.Join(known, ", ")
}
