package redlockgocron_test

import (
	"context"
	"testing"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/tick/ticktest"
	"github.com/redlock/redlock/redlockgocron"
)

// BenchmarkRun includes gocron's own dispatch of RunNow.
func BenchmarkRun(b *testing.B) {
	b.Run("RunOnce", ticktest.Bare)
	b.Run("gocron", func(b *testing.B) {
		done := make(chan error, 1)
		client := ticktest.Open(b, redlock.WithObserver(func(_ context.Context, e redlock.Event) {
			if e.Kind == redlock.Released || e.Kind == redlock.Refused {
				done <- e.Err
			}
		}))
		s := redlockgocron.New(started(b), client, func(_ string, err error) { b.Error(err) })
		job := add(b, s, gocron.DurationJob(day), func(context.Context) error { return nil })
		for b.Loop() {
			testbed.Check(b, job.RunNow())
			testbed.Check(b, <-done)
		}
	})
}
