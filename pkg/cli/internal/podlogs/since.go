package podlogs

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// timeLayouts include that of "stoke runs".
var timeLayouts = []string{time.RFC3339, time.DateTime + " MST", time.DateTime, "2006-01-02 15:04", time.DateOnly}

// ParseSince reads a time, by default in the zone of now, or a duration that ends now. A duration of zero sets no limit, as with kubectl logs.
func ParseSince(text string, now time.Time) (time.Time, error) {
	for _, layout := range timeLayouts {
		// An abbreviation that is not the user's own zone would be read as UTC.
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil && (!strings.HasSuffix(layout, "MST") || at.Location() == now.Location() || at.Location() == time.UTC) {
			return at, nil
		}
	}
	ago, err := time.ParseDuration(text)
	if number, isDays := strings.CutSuffix(text, "d"); isDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		ago = time.Duration(days) * 24 * time.Hour
	}
	switch {
	case err != nil || ago < 0:
		return time.Time{}, errors.New("expected how long ago, as in 10m or 2d, or a time such as 2030-01-31T09:00:00Z")
	case ago == 0:
		return time.Time{}, nil
	default:
		return now.Add(-ago), nil
	}
}
