package redlockcron_test

import (
	"context"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/tick/ticktest"
	"github.com/redlock/redlock/redlockcron"
)

// onDemand is a schedule that fires once, at the time that it was sent.
type onDemand chan time.Time

func (d onDemand) Parse(string) (cron.Schedule, error) { return d, nil }

func (d onDemand) Next(time.Time) time.Time {
	select {
	case t := <-d:
		return t
	default:
		return time.Time{}
	}
}

// BenchmarkRun includes adding and removing the job, which is how it is made to fire.
func BenchmarkRun(b *testing.B) {
	b.Run("RunOnce", ticktest.Bare)
	b.Run("cron", func(b *testing.B) {
		schedule, done := make(onDemand, 1), make(chan bool)
		signal := func(job cron.Job) cron.Job { return cron.FuncJob(func() { job.Run(); done <- true }) }
		c := cron.New(cron.WithParser(schedule), cron.WithChain(signal))
		jobs := redlockcron.New(c, ticktest.Open(b), func(_ string, err error) { b.Error(err) })
		c.Start()
		defer c.Stop()
		runs := 0
		for b.Loop() {
			schedule <- time.Now()
			id, err := jobs.Add("job", "", func(context.Context) error { runs++; return nil })
			testbed.Check(b, err)
			<-done
			c.Remove(id)
		}
		if runs != b.N {
			b.Fatalf("%d of %d firings ran", runs, b.N)
		}
	})
}
