package redlockgocron

import (
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
)

func TestFiringsShareATickOnlyIfTheyAreOneRun(t *testing.T) {
	winter, summer := time.FixedZone("", 3600), time.FixedZone("", 7200)
	march := func(day, hour, minute int, zone *time.Location) time.Time {
		return time.Date(2030, time.March, day, hour, minute, 0, 0, zone)
	}
	// One of its periods is the 29th and the 30th, on which these zones skip 02:30.
	daily := gocron.DailyJobSchedule{Interval: 2, AtTimes: []time.Time{march(1, 2, 30, winter), march(1, 14, 0, winter)}}
	random := gocron.DurationRandomJobSchedule{Min: time.Minute, Max: 10 * time.Minute}

	for name, c := range map[string]struct {
		schedule gocron.JobSchedule
		a, b     time.Time
		same     bool
	}{
		"moved by daylight saving": {daily, march(29, 2, 30, winter), march(30, 3, 30, summer), true},
		"across daylight saving":   {daily, march(29, 14, 0, winter), march(30, 14, 0, summer), true},
		"another time of day":      {daily, march(30, 3, 30, summer), march(30, 14, 0, summer), false},
		"another period":           {daily, march(28, 2, 30, winter), march(29, 2, 30, winter), false},
		"random, in one period":    {random, march(1, 0, 1, winter), march(1, 0, 9, winter), true},
		"random, in two":           {random, march(1, 0, 9, winter), march(1, 0, 11, winter), false},
	} {
		if a, b := tickOf(c.schedule, c.a).Time, tickOf(c.schedule, c.b).Time; a.Equal(b) != c.same {
			t.Errorf("%s: the ticks are %v and %v", name, a, b)
		}
	}
}
