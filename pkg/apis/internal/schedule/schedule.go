// Package schedule reads cron schedules, and works out when they are due. It never looks at the clock.
package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // The container image may have no time zone database.

	"github.com/robfig/cron/v3"
)

// Schedule is an endless series of runs, each on a whole second.
type Schedule interface {
	// Next returns the first run after t. For an @every schedule, that is one interval after t.
	Next(t time.Time) time.Time

	// Count returns the number of runs from first up to and including until. first must itself be the time of a run.
	Count(first, until time.Time) int64

	// String returns a form that Parse reads as the same schedule, whatever zone it is given.
	String() string
}

var (
	zonePrefix = regexp.MustCompile(`(?i)^(?:CRON_)?TZ ?= ?(\S*) ?`)
	zoneWord   = regexp.MustCompile(`[a-z]+`)
	comma      = regexp.MustCompile(`\b ?, ?\b`)

	descriptors = map[string]string{
		"@yearly":   "0 0 1 1 *",
		"@annually": "0 0 1 1 *",
		"@monthly":  "0 0 1 * *",
		"@weekly":   "0 0 * * 0",
		"@daily":    "0 0 * * *",
		"@midnight": "0 0 * * *",
		"@hourly":   "0 * * * *",
	}
)

// Parse reads a schedule whose times are local to zone. If zone is UTC, the text may name another zone with the prefix
// CRON_TZ= or TZ=.
func Parse(text string, zone *time.Location) (Schedule, error) {
	text = strings.Join(strings.Fields(text), " ")
	if prefix := zonePrefix.FindStringSubmatch(text); prefix != nil {
		named, err := Zone(prefix[1])
		if err != nil {
			return nil, err
		}
		if zone != time.UTC && zone.String() != named.String() {
			return nil, fmt.Errorf("it names the zone %s, but timeZone is %s", named, zone)
		}
		text, zone = text[len(prefix[0]):], named
	}

	text = comma.ReplaceAllString(strings.ToLower(text), ",")
	if length, ok := strings.CutPrefix(text, "@every"); ok {
		return parseInterval(strings.ReplaceAll(length, " ", ""))
	}
	if fields, ok := descriptors[text]; ok {
		return parseCalendar(fields, zone)
	}
	if strings.HasPrefix(text, "@") {
		return nil, errors.New("expected @yearly, @monthly, @weekly, @daily, @hourly, or @every with a length of time")
	}
	return parseCalendar(text, zone)
}

// Zone finds an IANA time zone. Letter case does not matter for a zone whose official name is all capitals (UTC), or has
// each word capitalized (America/New_York).
func Zone(name string) (*time.Location, error) {
	capitalized := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string { return strings.ToUpper(word[:1]) + word[1:] })
	// LoadLocation would read "" as UTC, and "Local" as the zone of whichever machine runs this code.
	if name != "" && capitalized != "Local" {
		for _, spelling := range []string{name, strings.ToUpper(name), capitalized} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("unknown time zone %q: expected a name such as UTC or America/New_York", name)
}

// interval is a schedule whose runs are a fixed time apart.
type interval struct{ cron.ConstantDelaySchedule }

func parseInterval(text string) (Schedule, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length <= 0 {
		return nil, errors.New("@every needs a length of time above zero, such as 90s or 1h30m; the largest unit is h")
	}
	return interval{cron.Every(length)}, nil
}

func (i interval) Count(first, until time.Time) int64 {
	if first.After(until) {
		return 0
	}
	return int64(until.Sub(first)/i.Delay) + 1
}

func (i interval) String() string { return "@every " + i.Delay.String() }
