package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestObserverIsToldOfALocksLife(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var seen, also events
		c := connect(t, cl, seen.observer(), also.observer())
		take(t, ready(t, cl), "x", redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		refused(t, c, "x", redlock.ErrHeld)
		wantErr(t, seen.await(t, redlock.Refused, 1).Err, redlock.ErrHeld)

		l := await(t, c, "x")
		if e := seen.await(t, redlock.Acquired, 1); e.Name != "x" || e.Token != l.Token() || e.Duration.Round(100*time.Millisecond) != time.Second {
			t.Fatalf("got %+v", e)
		}
		time.Sleep(7 * time.Second)
		unlock(t, l)
		unlock(t, l)
		if e := seen.await(t, redlock.Released, 1); e.Duration != 7*time.Second || e.Err != nil || len(seen.of(redlock.Renewed)) != 2 {
			t.Fatalf("got %+v after %d renewals", e, len(seen.of(redlock.Renewed)))
		}

		l = everywhere(t, cl, c, "y")
		erase(t, cl.Nodes, "y")
		wantErr(t, seen.await(t, redlock.Lost, 1).Err, redlock.ErrLost)
		wantErr(t, l.Unlock(t.Context()), redlock.ErrLost)

		flush(t, cl.Nodes[1])
		take(t, c, "z")
		if e := seen.await(t, redlock.NodeSittingOut, 1); e.Node != cl.Nodes[1].Addr {
			t.Fatalf("got %+v", e)
		}
		time.Sleep(35 * time.Second)
		testbed.Check(t, c.Close())
		for kind, want := range map[redlock.EventKind]int{
			redlock.Acquired: 3, redlock.Released: 1, redlock.Lost: 2,
			redlock.NodeSittingOut: 1, redlock.NodeUp: 1, redlock.NodeDown: 0,
		} {
			if got := len(seen.of(kind)); got != want || len(also.of(kind)) != want {
				t.Errorf("%d %v events, want %d", got, kind, want)
			}
		}
	})
}

func TestStuckObserverDelaysNeitherRenewalNorLoss(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl, redlock.WithObserver(func(_ context.Context, e redlock.Event) {
			if e.Kind == redlock.Renewed {
				<-t.Context().Done()
			}
		}))
		l := take(t, c, "x", redlock.WithTTL(time.Second))
		time.Sleep(3 * time.Second)
		stillHeld(t, l)
		each(cl.Nodes, cut)
		start := time.Now()
		wantText(t, awaitEnd(t, l), "ran out", "refused")
		within(t, cl, start, time.Second)
	})
}
