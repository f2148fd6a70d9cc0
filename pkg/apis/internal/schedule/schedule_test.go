package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mustParse(t *testing.T, text string) Schedule {
	t.Helper()
	s, err := Parse(text, time.UTC)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return s
}

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.DateTime, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestNext(t *testing.T) {
	const thursday = "2026-01-01 00:00:00"
	for _, test := range []struct {
		name, schedule, from string
		want                 []string
	}{
		{"daily", "0 1 * * *", thursday, []string{"2026-01-01 01:00:00", "2026-01-02 01:00:00"}},
		{"seconds first", "30 0 1 * * *", thursday, []string{"2026-01-01 01:00:30", "2026-01-02 01:00:30"}},
		{"weekday 7", "0 0 * * 7", thursday, []string{"2026-01-04 00:00:00", "2026-01-11 00:00:00"}},
		{"either day", "0 18 1-7 * TUE", "2026-01-06 19:00:00", []string{"2026-01-07 18:00:00", "2026-01-13 18:00:00"}},
		{"a step restricts a day", "0 0 */10 * fri", thursday, []string{"2026-01-02 00:00:00", "2026-01-09 00:00:00", "2026-01-11 00:00:00"}},
		{"? does not", "0 0 ? * fri", "2026-01-08 00:00:00", []string{"2026-01-09 00:00:00", "2026-01-16 00:00:00"}},
		{"a step from a start", "50/5 0 * * *", thursday, []string{"2026-01-01 00:50:00", "2026-01-01 00:55:00", "2026-01-02 00:50:00"}},
		{"a zone", "CRON_TZ=Asia/Singapore 0 9 * * *", thursday, []string{"2026-01-01 01:00:00"}},
		{"an interval", "@every 90s", "2026-01-01 00:00:07.9", []string{"2026-01-01 00:01:37", "2026-01-01 00:03:07"}},
		{"leap days around 2100", "0 0 29 2 *", "2096-03-01 00:00:00", []string{"2104-02-29 00:00:00"}},
		{"the end of a leap year", "TZ=Europe/Berlin 0 12 * * *", "2040-12-30 12:00:00", []string{"2040-12-31 11:00:00", "2041-01-01 11:00:00"}},

		{"a repeated time", "TZ=Europe/Berlin 0 2 * * *", "2026-10-24 12:00:00", []string{"2026-10-25 00:00:00", "2026-10-26 01:00:00"}},
		{"within the repeat", "TZ=Europe/Berlin 30 2 * * *", "2026-10-25 01:10:00", []string{"2026-10-26 01:30:00"}},
		{"a skipped time", "TZ=America/New_York 30 2 * * *", "2026-03-07 12:00:00", []string{"2026-03-08 07:00:00", "2026-03-09 06:30:00"}},
		{"skipped times merge", "TZ=America/New_York 0,30 2,3 * * *", "2026-03-07 12:00:00", []string{"2026-03-08 07:00:00", "2026-03-08 07:30:00"}},
		{"a skipped midnight", "TZ=America/Havana @daily", "2026-03-07 12:00:00", []string{"2026-03-08 05:00:00", "2026-03-09 04:00:00"}},
		{"a skipped day", "TZ=Pacific/Apia 0 12 * * *", "2011-12-29 23:00:00", []string{"2011-12-30 10:00:00", "2011-12-30 22:00:00"}},
		{"spacing in autumn", "TZ=Europe/Berlin */15 * * * *", "2026-10-25 00:40:00", []string{"2026-10-25 00:45:00", "2026-10-25 01:00:00", "2026-10-25 01:15:00"}},
		{"spacing in spring", "TZ=America/New_York */15 * * * *", "2026-03-08 06:40:00", []string{"2026-03-08 06:45:00", "2026-03-08 07:00:00", "2026-03-08 07:15:00"}},
		{"hourly in spring", "TZ=America/New_York 30 * * * *", "2026-03-08 06:00:00", []string{"2026-03-08 06:30:00", "2026-03-08 07:30:00"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, run := mustParse(t, test.schedule), utc(t, test.from)
			var got []string
			for range test.want {
				run = s.Next(run)
				got = append(got, run.UTC().Format(time.DateTime))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("Runs (-want, +got):\n%s", diff)
			}
		})
	}
}

func TestSpellings(t *testing.T) {
	for typed, plain := range map[string]string{
		" 0\t1  * *  *\r\n":                     "0 1 * * *",
		"0 0 1, 15 * *":                         "0 0 1,15 * *",
		"0 0 * Jan-FEB MoN":                     "0 0 * 1-2 1",
		"@YEARLY":                               "0 0 1 1 *",
		"@annually":                             "0 0 1 1 *",
		"@Monthly":                              "0 0 1 * *",
		"@weekly":                               "0 0 * * 0",
		"@midnight":                             "0 0 * * *",
		"@hourly":                               "0 * * * *",
		"@EVERY  1H 30M":                        "@every 90m",
		"@every 500ms":                          "@every 1s",
		"@every 2.9s":                           "@every 2s",
		"TZ=Japan @every 1h":                    "@every 1h",
		"cron_tz = america/new_york  0 1 * * *": "TZ=America/New_York 0 1 * * *",
		"tz=utc @daily":                         "0 0 * * *",
		"0 0 * * 1-7":                           "0 0 * * *",
		"0 0 * * 0-7":                           "0 0 * * *",
		"0 0 * * FRI-SUN":                       "0 0 * * 0,5,6",
		"0 0 * * sun-sun":                       "0 0 * * 0",
		"0 0 * * 7-7":                           "0 0 * * 0",
		"0 0 * * 7-2":                           "0 0 * * 0,1,2",
		"0 0 * * 3,7":                           "0 0 * * 0,3",
		"0 0 * * 1-7/2":                         "0 0 * * 0,1,3,5",
		"0 0 * * 2-7/2":                         "0 0 * * 2,4,6",
		"0 0 * * 1/2":                           "0 0 * * 1,3,5",
	} {
		got, want := mustParse(t, typed), mustParse(t, plain)
		for i, run := 0, time.Unix(0, 0); i < 20; i, run = i+1, want.Next(run) {
			if !got.Next(run).Equal(want.Next(run)) {
				t.Errorf("After %v, %q is due at %v, but %q at %v", run, typed, got.Next(run), plain, want.Next(run))
				break
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "found 0",
		"* * * *":                 "found 4",
		"0 0 12 * * ? 2030":       "found 7",
		"60 * * * *":              `the minute cannot be "60"`,
		"60 * * * * *":            `the second cannot be "60"`,
		"0 22-2 * * *":            "a rising range",
		"*/0 * * * *":             `the minute cannot be "*/0"`,
		", * * * * *":             "the second",
		"* * * * * ,":             "the weekday",
		",":                       "found 1",
		"0 0 L * *":               "the day of the month",
		"0 0 * 13 *":              "the month",
		"0 0 * * 8":               "0-7 or SUN-SAT",
		"0 0 * * 1-7/0":           `the weekday cannot be "1-7/0"`,
		"0 0 * * mon#2":           "the weekday",
		"0 0 30 2 *":              "never fire",
		"0 0 31 apr,jun *":        "never fire",
		"@reboot":                 "expected @yearly",
		"@every":                  "needs a length of time",
		"@every 0s":               "above zero",
		"@every 1d":               "the largest unit is h",
		"TZ=":                     `unknown time zone ""`,
		"CRON_TZ=UTC":             "found 0",
		"TZ=Mars/Olympus @daily":  `unknown time zone "Mars/Olympus"`,
		"TZ=local @daily":         "unknown time zone",
		"TZ=UTC TZ=UTC * * * * *": "the second",
	} {
		if _, err := Parse(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error that mentions %s", text, err, want)
		}
	}
}

func TestCountOfLongSpans(t *testing.T) {
	first := utc(t, "2026-01-01 00:00:00")
	for text, want := range map[string]int64{
		"TZ=Europe/Berlin * * * * * *": 365 * 86400,
		"@every 1s":                    365 * 86400,
		"@every 7h":                    1252,
		"TZ=Europe/London 0 0,1 * * *": 730,
	} {
		if got := mustParse(t, text).Count(first, first.AddDate(1, 0, 0).Add(-time.Millisecond)); got != want {
			t.Errorf("%q has %d runs in a year, want %d", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"30 2 * * *", "*/7 1-5,9 * ? jan-mar 5-7/2", "@every 90s", "CRON_TZ=Australia/Lord_Howe @daily", "TZ="} {
		f.Add(text, uint32(1774746000))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		s, err := Parse(text, time.UTC)
		if err != nil {
			return
		}
		from := time.Unix(int64(seconds), 0)
		first := s.Next(from)
		second := s.Next(first)
		if !first.After(from) || !second.After(first) {
			t.Fatalf("After %v come %v and %v", from, first, second)
		}
		if count := s.Count(first, second); count != 2 {
			t.Errorf("Count(%v, %v) = %d, want 2", first, second, count)
		}
		if again := mustParse(t, s.String()); again.String() != s.String() || !again.Next(from).Equal(first) {
			t.Errorf("%q is read back as %q, which is due at %v and not %v", s, again, again.Next(from), first)
		}
	})
}
