package claim

import (
	"index/suffixarray"
	"slices"
	"strings"
)

const (
	// MinHiddenBytes is the length of the shortest value that is redacted. A shorter value, such as 1 or yes, would match
	// parts of any message.
	MinHiddenBytes = 4

	placeholder = "[secret]"
)

// Redact removes the hidden values, each a single line, from text that a user's code wrote, before the text goes into a
// status. Loaders and the kubelet truncate that text, so Redact also removes the part of a value that truncation leaves.
func Redact(text string, hidden []string) string {
	hidden = slices.Compact(slices.Sorted(slices.Values(hidden)))

	// reach[i] is the end of the longest span to redact that starts at i, or 0 if none starts there.
	reach := make([]int, len(text))
	index := suffixarray.New([]byte(text))
	// The agent and then the controller redact the same text. Matching the placeholder too keeps the second run from
	// redacting only a part of a placeholder that the first run inserted.
	for _, value := range append(hidden, placeholder) {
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
			redacted.WriteString(placeholder)
		}
		if end = max(end, reach[i]); i >= end {
			redacted.WriteByte(text[i])
		}
	}
	return redacted.String()
}

// cutShort returns the length of the longest suffix of line that is a prefix of one of the sorted values.
func cutShort(line string, sorted []string) int {
	for ; len(line) >= MinHiddenBytes; line = line[1:] {
		if i, _ := slices.BinarySearch(sorted, line); i < len(sorted) && strings.HasPrefix(sorted[i], line) {
			return len(line)
		}
	}
	return 0
}

// cutInto returns the length of the longest prefix of line that is a suffix of one of the values. The first line of a
// log's tail can begin in the middle of a value.
func cutInto(line string, values []string) (longest int) {
	for _, value := range values {
		// The line may be truncated at both ends, and so come from the middle of a value.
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
