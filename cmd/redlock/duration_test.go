package main

import (
	"testing"
	"time"
)

func TestDurationsAreSecondsOrHaveUnits(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"0": 0, "5": 5 * time.Second, ".5": time.Second / 2, "30s": 30 * time.Second, "1d": 24 * time.Hour, "1d12h": 36 * time.Hour,
		" 5 ": 5 * time.Second, "30S": 30 * time.Second, "500 ms": time.Second / 2, "1D 12H\n": 36 * time.Hour,
	} {
		if d := duration(-1); d.Set(text) != nil || time.Duration(d) != want {
			t.Errorf("%q gave %v, want %v", text, &d, want)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "d", "1d5", "1 5", "1d-1h", "soon", "99999999d"} {
		if d := new(duration); d.Set(text) == nil {
			t.Errorf("%q was taken for %v", text, d)
		}
	}
}
