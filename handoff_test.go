package redlock_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestHandleIsResumedOnce(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		a, b := ready(t, cl), ready(t, cl)
		l := take(t, a)
		handle, err := l.Detach(t.Context(), time.Hour)
		testbed.Check(t, err)
		wantErr(t, awaitEnd(t, l), context.Canceled)
		unlock(t, l)
		_, err = l.Detach(t.Context(), time.Hour)
		wantErr(t, err, redlock.ErrLost)
		testbed.Check(t, a.Close())
		refused(t, b, "x", redlock.ErrHeld)

		resumed, err := b.Resume(t.Context(), " "+handle+"\n")
		testbed.Check(t, err)
		if resumed.Token() <= l.Token() {
			t.Fatalf("token %d after %d", resumed.Token(), l.Token())
		}
		_, err = b.Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrLost)
		refused(t, b, "x", redlock.ErrHeld)
		testbed.Check(t, resumed.Extend(t.Context(), time.Minute))

		unlock(t, resumed)
		_, err = b.Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrLost)
		awaitFree(t, cl.Nodes, "x")
		if !cl.Real() { // the revocation lasts for as long as the handle
			time.Sleep(61 * time.Minute)
			awaitClean(t, cl)
		}
	})
}

func TestRedeliveredHandleMakesOneHolder(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		clients := []*redlock.Client{ready(t, cl), ready(t, cl), ready(t, cl), ready(t, cl)}
		for _, name := range numbered("job", 15) {
			handle, err := everywhere(t, cl, clients[0], name).Detach(t.Context(), time.Minute)
			testbed.Check(t, err)
			locks := make(chan *redlock.Lock, len(clients))
			together(len(clients), func(i int) {
				if l, err := clients[i].Resume(t.Context(), handle); err == nil {
					locks <- l
				} else if !errors.Is(err, redlock.ErrLost) {
					t.Error(err)
				}
			})
			if len(locks) != 1 {
				t.Fatalf("%d resumed %s", len(locks), name)
			}
			unlock(t, <-locks)
			unlock(t, await(t, clients[0], name))
		}
	})
}

func TestResumeCanBeRetriedAfterAnOutage(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		handle, err := everywhere(t, cl, c, "x").Detach(t.Context(), time.Hour)
		testbed.Check(t, err)
		each(cl.Nodes[1:], cut)
		_, err = c.Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrNoQuorum)

		// The one node that the failed attempt reached is needed for a majority.
		cl.Nodes[1].Heal()
		testbed.Eventually(t, "the handle is resumed", func() bool {
			_, err = c.Resume(t.Context(), handle)
			return !errors.Is(err, redlock.ErrNoQuorum)
		})
		testbed.Check(t, err)
	})
}

func TestDetachedLockEndsAtItsOwnTTL(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		handle, err := take(t, c, "x", redlock.WithTTL(time.Hour)).Detach(t.Context(), time.Second)
		testbed.Check(t, err)
		awaitFree(t, cl.Nodes, "x")
		_, err = c.Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrLost)
	})
}

// The bare holder's plant reaches one node only after the handle has been used up there.
func TestLatePlantDoesNotRestoreAResumedHandle(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		nodes, links := cl.LinkedClients()
		plant := make(chan struct{})
		var detaching atomic.Int64
		nodes[1].AddHook(&testbed.ScriptCounter{Before: func(int64) {
			if detaching.Load() > 0 && detaching.Add(1) == 3 { // the call after Detach's renewal
				<-plant
			}
		}})
		squat(t, cl.Nodes[2:], "x")
		l := take(t, borrow(t, nodes, redlock.WithNodeTimeout(patience)), "x")
		time.Sleep(50 * time.Millisecond)
		erase(t, cl.Nodes[2:], "x")
		links[0].Delay(40 * time.Millisecond) // so that the gap is seen before the majority
		detaching.Store(1)
		detached := background(func() string {
			handle, _ := l.Detach(t.Context(), time.Hour)
			return handle
		})
		handle := receive(t, detached)
		awaitTaken(t, cl.Nodes, "x")

		nodes, links = cl.LinkedClients()
		links[2].Cut()
		resumed, err := connectVia(t, cl, nodes).Resume(t.Context(), handle)
		testbed.Check(t, err)
		unlock(t, resumed)
		close(plant)
		time.Sleep(200 * time.Millisecond)
		_, err = connect(t, cl).Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrLost)
	})
}

func TestSnapshotDoesNotRestoreAResumedHandle(t *testing.T) {
	t.Parallel()
	cl, window := testbed.Real(t, 1), redlock.WithRestartWindow(time.Second)
	c := ready(t, cl, window)
	handle, err := take(t, c, "x").Detach(t.Context(), time.Hour)
	testbed.Check(t, err)
	testbed.Check(t, cl.Nodes[0].Admin.Save(t.Context()).Err())
	resumed, err := c.Resume(t.Context(), handle)
	testbed.Check(t, err)
	unlock(t, resumed)

	cl.Nodes[0].Process.Restart()
	unlock(t, await(t, c, "other"))
	_, err = c.Resume(t.Context(), handle)
	wantErr(t, err, redlock.ErrLost)
}

func TestResumedHandleStaysRevokedForAsLongAsItIsAccepted(t *testing.T) {
	testbed.Virtual(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		c, admin := ready(t, cl), cl.Nodes[0].Admin
		handle, err := take(t, c, "x").Detach(t.Context(), time.Hour)
		testbed.Check(t, err)
		detached := admin.Get(t.Context(), "x").Val()
		resumed, err := c.Resume(t.Context(), handle)
		testbed.Check(t, err)
		unlock(t, resumed)

		// The handle is accepted for a restart window after its end, as clocks differ.
		time.Sleep(time.Hour + 9*time.Second)
		testbed.Check(t, admin.Set(t.Context(), "x", detached, time.Minute).Err())
		_, err = c.Resume(t.Context(), handle)
		wantErr(t, err, redlock.ErrLost)
	})
}
