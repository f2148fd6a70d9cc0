package claim

import (
	"index/suffixarray"
	"slices"
	"strings"
)

const (
	// MinHiddenBytes is the least that is hidden. A shorter value, such as 1 or yes, would blot out parts of any message.
	MinHiddenBytes = 4

	blot = "[secret]"
)

// Redact removes the hidden values, which are single lines, from text that users' code wrote, before it goes
// into a status. Loaders and the kubelet clip that text, so it also removes what a cut has left of a value.
func Redact(text string, hidden []string) string {
	hidden = slices.Compact(slices.Sorted(slices.Values(hidden)))

	// reach[i] is the end of what is hidden from i on.
	reach := make([]int, len(text))
	index := suffixarray.New([]byte(text))
	// The agent and the controller each make a pass, and the second must take the first's blots whole.
	for _, value := range append(hidden, blot) {
		for _, at := range index.Lookup([]byte(value), -1) {
			reach[at] = max(reach[at], at+len(value))
		}
	}
	start := 0
	for line := range strings.SplitSeq(text, "\n") {
		if n := cutShort(line, hidden); n > 0 {
			reach[start+len(line)-n] = start + len(line)
		}
		if start == 0 && line != "" {
			reach[0] = max(reach[0], cutInto(line, hidden))
		}
		start += len(line) + 1
	}

	var redacted strings.Builder
	for i, end := 0, 0; i < len(text); i++ {
		if i >= end && reach[i] > 0 {
			redacted.WriteString(blot)
		}
		if end = max(end, reach[i]); i >= end {
			redacted.WriteByte(text[i])
		}
	}
	return redacted.String()
}

// cutShort returns the length of the longest end of line that starts one of the sorted values.
func cutShort(line string, sorted []string) int {
	for ; len(line) >= MinHiddenBytes; line = line[1:] {
		if i, _ := slices.BinarySearch(sorted, line); i < len(sorted) && strings.HasPrefix(sorted[i], line) {
			return len(line)
		}
	}
	return 0
}

// cutInto returns how much of the first line of a log's tail is the rest of a value.
func cutInto(line string, values []string) (longest int) {
	for _, value := range values {
		// It may have been cut short as well.
		if len(line) >= MinHiddenBytes && strings.Contains(value, line) {
			return len(line)
		}
		for n := min(len(value), len(line)); n > longest && n >= MinHiddenBytes; n-- {
			if strings.HasSuffix(value, line[:n]) {
				longest = n
			}
		}
	}
	return longest
}
