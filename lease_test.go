package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestValidityIsTTLLessElapsedAndDrift(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		for drift, want := range map[float64]time.Duration{0.01: 9868 * time.Millisecond, 0.1: 8968 * time.Millisecond} {
			c := ready(t, cl, redlock.WithDrift(drift))
			each(cl.Nodes, func(n *testbed.Node) { n.Delay(30 * time.Millisecond) })
			l := take(t, c, freshName(), redlock.WithoutRenewal())
			if left := time.Until(l.Until()); left != want {
				t.Fatalf("%v left with drift %v, want %v", left, drift, want)
			}
			until := l.Until()
			wantErr(t, awaitEnd(t, l), redlock.ErrLost)
			if early := time.Until(until); early < 0 || early > 5*time.Millisecond {
				t.Fatalf("the context ended %v before Until", early)
			}
		}
	})
}

func TestLockRidesOutAnOutage(t *testing.T) {
	faults := map[string]func(*testbed.Node){"cut": cut, "swallowed": (*testbed.Node).Swallow}
	testbed.Table(t, 3, faults, func(t *testing.T, cl *testbed.Cluster, fault func(*testbed.Node)) {
		var seen events
		c := ready(t, cl, seen.observer())
		l := take(t, c, "x", redlock.WithTTL(3*time.Second))
		time.Sleep(900 * time.Millisecond)
		each(cl.Nodes, fault)
		time.Sleep(700 * time.Millisecond)
		each(cl.Nodes, heal)
		time.Sleep(8400 * time.Millisecond)
		stillHeld(t, l)
		refused(t, c, "x", redlock.ErrHeld)
		if lost := seen.of(redlock.Lost); len(lost) > 0 {
			t.Fatal(lost[0].Err)
		}
	})
}

func TestHolderKnowsBeforeARivalEnters(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		rival := ready(t, cl)
		nodes, links := cl.LinkedClients()
		l := take(t, borrow(t, nodes), redlock.WithTTL(2*time.Second))
		ctx := l.Context()
		each(links, (*testbed.Link).Swallow)

		next := await(t, rival, "x")
		if !cl.Real() { // a busy machine may delay the timer, which Err makes up for
			select {
			case <-ctx.Done():
			default:
				t.Fatal("the rival entered before the holder's timer fired")
			}
		}
		wantErr(t, context.Cause(ctx), redlock.ErrLost)
		wantText(t, context.Cause(ctx), "ran out")
		if next.Token() <= l.Token() {
			t.Fatalf("token %d after %d", next.Token(), l.Token())
		}

		// Whatever the first holder tries now, the rival's lock is untouched.
		each(links, (*testbed.Link).Heal)
		wantErr(t, l.Extend(t.Context(), time.Hour), redlock.ErrLost)
		wantErr(t, l.Unlock(t.Context()), redlock.ErrLost)
		status, err := rival.Inspect(t.Context(), "x")
		testbed.Check(t, err)
		if h := status.Holders; len(h) != 1 || h[0].Token != next.Token() || h[0].TTL > 10*time.Second {
			t.Fatalf("the holders are now %+v", h)
		}
	})
}

func TestRenewalSurvivesANodeAndSpreadsToOthers(t *testing.T) {
	testbed.Table(t, 5, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		c := ready(t, cl)
		squat(t, cl.Nodes[3:], "x")
		l := take(t, c, redlock.WithTTL(2*time.Second))
		erase(t, cl.Nodes[3:], "x")
		cl.Nodes[0].Cut()

		time.Sleep(2500 * time.Millisecond)
		stillHeld(t, l)
		awaitTaken(t, cl.Nodes[1:], "x")
	})
}

func TestLostLockIsNotWrittenBack(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := everywhere(t, cl, c, "x")
		erase(t, cl.Nodes, "x")
		unlock(t, take(t, ready(t, cl), "x"))
		awaitFree(t, cl.Nodes, "x")

		wantErr(t, l.Extend(t.Context(), time.Hour), redlock.ErrLost)
		wantErr(t, context.Cause(l.Context()), redlock.ErrLost)
		testbed.Check(t, c.Close())
		if n := count(t, cl.Nodes, "x"); n != 0 {
			t.Fatalf("the key came back on %d nodes", n)
		}
	})
}

func TestExtendNeverShortensOnTheNodes(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		c := ready(t, cl)
		l := take(t, c, redlock.WithoutRenewal())
		testbed.Check(t, l.Extend(t.Context(), 25*time.Second))
		if left := time.Until(l.Until()); left < 15*time.Second {
			t.Fatalf("%v left after a longer Extend", left)
		}
		wantErr(t, l.Extend(t.Context(), 0), redlock.ErrInvalid)

		testbed.Check(t, l.Extend(t.Context(), time.Second))
		wantErr(t, awaitEnd(t, l), redlock.ErrLost)
		status, err := c.Inspect(t.Context(), "x")
		if testbed.Check(t, err); len(status.Holders) != 1 || status.Holders[0].TTL < 15*time.Second {
			t.Fatalf("after a shorter Extend the nodes have %+v", status.Holders)
		}
		wantErr(t, l.Unlock(t.Context()), redlock.ErrLost)
		awaitClean(t, cl)
	})
}

func TestFailedExtendKeepsTheLock(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		l := take(t, ready(t, cl), "x", redlock.WithTTL(20*time.Second))
		until := l.Until()
		each(cl.Nodes[:2], cut)
		wantErr(t, l.Extend(t.Context(), time.Hour), redlock.ErrNoQuorum)
		if stillHeld(t, l); !l.Until().Equal(until) {
			t.Fatal("a failed Extend moved Until")
		}
	})
}

func TestUnlockIsSafeAtAnyMoment(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var scripts scriptCounter
		c := borrow(t, scripts.on(cl.Clients()), redlock.WithNodeTimeout(patience))
		warm(t, cl, c)
		together(200, func(i int) {
			l := await(t, c, fmt.Sprint(i), redlock.WithTTL(900*time.Millisecond), redlock.WithMaxHold(time.Second))
			// The first half meet the first renewal, and the second the lock's end.
			time.Sleep(time.Duration(290+i/100*690+i%20) * time.Millisecond)
			together(3, func(j int) {
				var err error
				if j == 0 {
					err = l.Extend(t.Context(), time.Second)
				} else {
					err = l.Unlock(t.Context())
				}
				if err != nil && !errors.Is(err, redlock.ErrLost) {
					t.Error(err)
				}
			})
		})
		awaitClean(t, cl)

		if !cl.Real() {
			time.Sleep(time.Millisecond)
			before := scripts.Load()
			if time.Sleep(time.Minute); scripts.Load() != before {
				t.Fatal("there is traffic without a lock")
			}
		}
	})
}

func TestMaxHoldEndsWorkThatNeverReturns(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, rival := ready(t, cl), ready(t, cl)
		start := time.Now()
		err := c.Do(t.Context(), "x", func(ctx context.Context) error {
			testbed.Check(t, redlock.FromContext(ctx).Extend(ctx, time.Hour))
			receive(t, ctx.Done())
			within(t, cl, start, 2*time.Second)
			if cause := context.Cause(ctx); !errors.Is(cause, redlock.ErrMaxHold) || time.Since(start) < 1900*time.Millisecond {
				t.Errorf("ended after %v with %v", time.Since(start), cause)
			}
			unlock(t, await(t, rival, "x"))
			within(t, cl, start, 2010*time.Millisecond)
			return nil
		}, redlock.WithTTL(1500*time.Millisecond), redlock.WithMaxHold(2*time.Second))
		wantErr(t, err, redlock.ErrLost)
	})
}

func TestMinHoldOutlivesUnlockAndTheProcess(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		c, rival := ready(t, cl), ready(t, cl)
		start := time.Now()
		l := take(t, c, redlock.WithMinHold(2*time.Second), redlock.WithTTL(time.Minute))
		time.Sleep(50 * time.Millisecond)
		unlock(t, l)
		testbed.Check(t, c.Close())
		within(t, cl, start, 50*time.Millisecond)

		await(t, rival, "x")
		if took := time.Since(start); took < 1990*time.Millisecond {
			t.Fatalf("the rival entered after %v", took)
		}
		within(t, cl, start, 2010*time.Millisecond)
	})
}

func TestHeldLocksNeedNoGoroutines(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		before := runtime.NumGoroutine()
		locks := make([]*redlock.Lock, 300)
		together(len(locks), func(i int) { locks[i] = take(t, c, fmt.Sprint(i)) })
		each(locks, func(l *redlock.Lock) { l.Context() })
		time.Sleep(11 * time.Second)
		each(locks, func(l *redlock.Lock) { stillHeld(t, l) })
		if after := runtime.NumGoroutine(); after > before+10 {
			t.Fatalf("%d goroutines became %d", before, after)
		}
	})
}

func TestErrReadsTheClockWhenTimersAreLate(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		err := c.Do(t.Context(), "outer", func(outer context.Context) error {
			return c.Do(outer, "inner", func(inner context.Context) error {
				redlock.FromContext(outer).MissTimers()
				time.Sleep(time.Second)
				if inner.Err() == nil {
					t.Error("work goes on under an enclosing lock that has run out")
				}
				return nil
			})
		}, redlock.WithTTL(time.Second))
		wantErr(t, err, redlock.ErrLost)
	})
}
