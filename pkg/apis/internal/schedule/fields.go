package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var (
	parser = cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

	sixFields = []struct{ name, values string }{
		{"second", "0-59"},
		{"minute", "0-59"},
		{"hour", "0-23"},
		{"day of the month", "1-31"},
		{"month", "1-12 or JAN-DEC"},
		{"weekday", "0-7 or SUN-SAT"},
	}

	weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
)

func parseCalendar(text string, zone *time.Location) (Schedule, error) {
	typed := strings.Fields(text)
	if len(typed) == 5 {
		typed = slices.Insert(typed, 0, "0")
	}
	if len(typed) != len(sixFields) {
		return nil, fmt.Errorf("expected 5 fields (minute, hour, day of the month, month, weekday), or 6 with the second first, but found %d", len(typed))
	}
	fields := append(slices.Clone(typed[:5]), withoutSeven(typed[5]))

	// The library's errors do not say which field is wrong, so each field is parsed on its own.
	for i, field := range sixFields {
		alone := slices.Repeat([]string{"*"}, len(sixFields))
		alone[i] = fields[i]
		// The library accepts a bare comma as an empty list, and would then search years of dates for a match.
		if _, err := parser.Parse(strings.Join(alone, " ")); err != nil || strings.Trim(fields[i], ",") == "" {
			return nil, fmt.Errorf("the %s cannot be %q: expected * or %s, also as a list a,b, a rising range a-b or a step */n", field.name, typed[i], field.values)
		}
	}
	parsed, err := parser.Parse("TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	// The library searches five years ahead. The five years from 1970 include a leap day, and so every possible date.
	if parsed.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("it can never fire: none of its months has such a day")
	}
	return &calendar{wall: parsed.(*cron.SpecSchedule), zone: zone, text: text}, nil
}

// withoutSeven rewrites a weekday field for the library, which accepts Sunday only as the 0 that starts the week. It
// translates 7, and ranges that end on Sunday, such as 5-7 and fri-sun.
func withoutSeven(list string) string {
	items := strings.Split(list, ",")
	for i, item := range items {
		span, step, hasStep := strings.Cut(item, "/")
		from, to, isRange := strings.Cut(span, "-")
		first, last := weekday(from), weekday(to)
		stride, err := strconv.Atoi(step)
		switch {
		case hasStep && (err != nil || stride < 1):
		case first == 7 && (!isRange || last == 7):
			items[i] = "0"
		case first == 7:
			items[i] = "0" + item[len(from):]
		case first >= 0 && first < 7 && (last == 7 || last == 0 && first > 0):
			stride = cmp.Or(stride, 1)
			items[i] = fmt.Sprintf("%d-6/%d", first, stride)
			if (7-first)%stride == 0 {
				items[i] += ",0"
			}
		}
	}
	return strings.Join(items, ",")
}

// weekday returns the number of a day, or a negative number if text is neither a number nor a day's name.
func weekday(text string) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return slices.Index(weekdays, text)
}
