package schedule

import (
	"math/bits"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	day      = 24 * time.Hour
	allHours = 1<<24 - 1
)

// calendar is a cron schedule in a time zone. The cron library drops a run whose local time is skipped by a clock change,
// and doubles a run whose local time is repeated. So the library is only given wall times, which are the readings of a
// local clock written as if they were UTC, and calendar handles clock changes itself.
type calendar struct {
	wall *cron.SpecSchedule
	zone *time.Location
	text string
}

func (c *calendar) String() string { return "CRON_TZ=" + c.zone.String() + " " + c.text }

func (c *calendar) Next(t time.Time) time.Time {
	// A schedule that runs in every hour keeps its spacing in real time across a clock change. Any other schedule is
	// "fixed": it runs exactly once for each of its wall times.
	isFixed := c.wall.Hour&allHours != allHours

	for from := t.Truncate(time.Second).Add(time.Second).UTC(); ; {
		offset := c.offsetAt(from)
		start, end := c.period(from)
		wallFrom := from.Add(offset)
		if isFixed && !start.IsZero() {
			// unseen is the first wall time that the clock had not reached before this period. If the clock went forward,
			// searching from there finds the runs in the skipped gap. If it went back, that avoids repeating runs.
			unseen := start.Add(c.offsetAt(start.Add(-time.Second)))
			if from.Equal(start) || unseen.After(wallFrom) {
				wallFrom = unseen
			}
		}
		run := c.firstWallTime(wallFrom).Add(-offset)
		if run.Before(from) {
			return from
		}
		if run.Before(end) {
			return run
		}
		from = end
	}
}

// Count iterates over the days that have a run, not over the runs, so that a long backlog is cheap to count.
func (c *calendar) Count(first, until time.Time) (count int64) {
	for run := first.UTC(); !run.After(until); run = c.Next(run) {
		count++
		start, end := c.period(run)
		if run.Equal(start) {
			continue // A clock change may have moved this run into a day that otherwise has no runs.
		}
		wall := run.Add(c.offsetAt(run))
		rest := min(until.Sub(run), end.Sub(run)-time.Second, wall.Truncate(day).Add(day-time.Second).Sub(wall))
		count += c.runsOfDayUpTo(wall.Add(rest)) - c.runsOfDayUpTo(wall)
		run = run.Add(rest)
	}
	return count
}

// runsOfDayUpTo counts the schedule's times of day from midnight up to and including wall's time of day.
func (c *calendar) runsOfDayUpTo(wall time.Time) int64 {
	below := func(set uint64, limit int) int64 { return int64(bits.OnesCount64(set & (1<<limit - 1))) }
	hour, minute, second := wall.Clock()
	perMinute := below(c.wall.Second, 60)
	runs := below(c.wall.Hour, hour) * below(c.wall.Minute, 60) * perMinute
	if c.wall.Hour&(1<<hour) != 0 {
		runs += below(c.wall.Minute, minute) * perMinute
		if c.wall.Minute&(1<<minute) != 0 {
			runs += below(c.wall.Second, second+1)
		}
	}
	return runs
}

func (c *calendar) firstWallTime(from time.Time) time.Time {
	if run := c.wall.Next(from.Add(-time.Second)); !run.IsZero() {
		return run
	}
	// The library searches only five years ahead, but the leap days on either side of 2100 are eight years apart.
	return c.wall.Next(from.AddDate(4, 0, 0))
}

func (c *calendar) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// period returns a span around t in which the zone's UTC offset does not change. start is zero if the offset has never
// changed before t.
func (c *calendar) period(t time.Time) (start, end time.Time) {
	start, end = t.In(c.zone).ZoneBounds()
	switch {
	case end.IsZero():
		end = t.AddDate(100, 0, 0)
	case !end.After(t):
		// Where a zone follows a yearly rule, ZoneBounds ends a leap year a day early.
		end = end.Add(day)
	}
	return start.UTC(), end.UTC()
}
