package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/redlock/redlock"
)

const (
	// lookEvery is how often a waiter checks that it is waiting for a holder.
	lookEvery = 2 * time.Second
	// repeatEvery spaces its complaints when it is not.
	repeatEvery = time.Minute
	// freeLooks is how many looks in a row must find the lock free, since one can
	// fall between two holders.
	freeLooks = 3
)

// endingSignals end a wait. Once the command runs they are passed on to it.
var endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// catchSignals returns a channel of the signals to pass on. Those that redlock
// was started to ignore, as by nohup, stay ignored for it and for the command.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range slices.Concat(endingSignals, otherSignals) {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

// attendWait looks after the wait for a lock until end is called, which can be
// repeated. It reports outages, and a signal cancels the context with the exit
// status as its cause. After end, signals are left in the channel.
func attendWait(parent context.Context, client *redlock.Client, name string, signals <-chan os.Signal) (_ context.Context, end func()) {
	ctx, interrupt := context.WithCancelCause(parent)
	waiting, stop := context.WithCancel(ctx)
	var attendants sync.WaitGroup
	attendants.Go(func() { reportOutages(waiting, client, name) })
	attendants.Go(func() {
		for waiting.Err() == nil {
			select {
			case sig := <-signals:
				if number, ok := sig.(syscall.Signal); ok && slices.Contains(endingSignals, sig) {
					interrupt(signalled(number))
				}
			case <-waiting.Done():
			}
		}
	})
	return ctx, func() {
		stop()
		attendants.Wait()
	}
}

// reportOutages says when a wait is for the nodes and not for a holder.
func reportOutages(ctx context.Context, client *redlock.Client, name string) {
	var reported time.Time
	free := 0
	for sleep(ctx, lookEvery) {
		status, err := client.Inspect(ctx, name)
		if free++; err != nil || len(status.Holders) > 0 {
			free = 0
		}
		switch {
		case ctx.Err() != nil || time.Since(reported) < repeatEvery:
			continue
		case errors.Is(err, redlock.ErrNoQuorum):
			warn("still waiting for %q: %s", name, reason(err))
		case free >= freeLooks:
			warn("still waiting for %q: it is free, but the nodes do not grant it; see redlock doctor", name)
		default:
			continue
		}
		reported = time.Now()
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
