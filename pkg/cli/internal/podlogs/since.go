package podlogs

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseSince reads a time, or a duration that ends now. A duration of zero sets no limit, as with kubectl logs.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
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
