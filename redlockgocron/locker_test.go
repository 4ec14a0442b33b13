package redlockgocron

import (
	"testing"
	"time"
)

func TestAFiringFindsItsScheduledTime(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }
	times := []time.Time{at(0), at(60), at(120), at(3600)}
	for name, c := range map[string]struct{ last, now, want time.Time }{
		"on time":          {at(-60), at(0), at(0)},
		"late":             {at(-60), at(59), at(0)},
		"early":            {at(-60), at(-2), at(0)},
		"early again":      {at(0), at(58), at(60)},
		"behind a backlog": {at(-60), at(130), at(120)},
		"nothing due":      {at(120), at(131), time.Time{}},
	} {
		if got := pick(times, c.last, c.now); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
