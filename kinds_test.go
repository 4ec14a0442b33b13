package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func lockAll(tb testing.TB, c *redlock.Client, names []string, opts ...redlock.LockOption) *redlock.Lock {
	tb.Helper()
	l, err := c.LockAll(tb.Context(), names, append([]redlock.LockOption{redlock.WithWait(patience)}, opts...)...)
	testbed.Check(tb, err)
	return l
}

func TestLockAllIsAllOrNothing(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		a, b := ready(t, cl), ready(t, cl)
		one := everywhere(t, cl, a, "y")
		_, err := b.LockAll(t.Context(), []string{"z", "y", "x"}, redlock.WithWait(0))
		wantErr(t, err, redlock.ErrHeld)
		wantText(t, err, `"x" and 2 more`)
		if n := count(t, cl.Nodes, "x") + count(t, cl.Nodes, "z"); n != 0 {
			t.Fatalf("a refused LockAll took %d keys", n)
		}
		unlock(t, one)

		all := lockAll(t, b, []string{"z", "x", "y", "x"})
		if all.Token() <= one.Token() {
			t.Fatalf("token %d after %d", all.Token(), one.Token())
		}
		for _, name := range []string{"x", "y", "z"} {
			refused(t, a, name, redlock.ErrHeld)
		}
		unlock(t, all)
		awaitClean(t, cl)
	})
}

func TestLockAllTakesAThousandNamesInOneRoundTrip(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var scripts scriptCounter
		c := borrow(t, scripts.on(cl.Clients()), redlock.WithNodeTimeout(patience))
		warm(t, cl, c)
		names, before := numbered("n", 1000), scripts.Load()
		l := lockAll(t, c, names)
		if sent := scripts.Load() - before; sent > 3 {
			t.Fatalf("%d script calls on 3 nodes", sent)
		}
		testbed.Check(t, l.Extend(t.Context(), time.Minute))
		refused(t, c, names[999], redlock.ErrHeld)
		unlock(t, l)
		awaitClean(t, cl)
	})
}

func TestOverlappingSetsDoNotDeadlock(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		forks := numbered("fork", 5)
		inUse := make([]gauge, len(forks))
		together(len(forks), func(i int) {
			c, next := connect(t, cl), (i+1)%len(forks)
			for range 10 {
				l := lockAll(t, c, []string{forks[i], forks[next]})
				inUse[i].add(1)
				inUse[next].stay(time.Millisecond)
				inUse[i].add(-1)
				unlock(t, l)
			}
		})
		for i := range inUse {
			if inUse[i].most != 1 {
				t.Errorf("%s had %d holders at once", forks[i], inUse[i].most)
			}
		}
	})
}

func TestLockAllIsNotStarvedByNamesThatAreNeverFreeTogether(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ctx, stop := context.WithCancel(t.Context())
		var hogs []<-chan error
		for _, name := range []string{"a", "b"} {
			c := ready(t, cl)
			hogs = append(hogs, background(func() (err error) {
				for err == nil {
					err = c.Do(ctx, name, func(context.Context) error { time.Sleep(2 * time.Second); return nil })
				}
				return err
			}))
			time.Sleep(time.Second)
		}
		unlock(t, lockAll(t, ready(t, cl), []string{"a", "b"}))
		stop()
		each(hogs, func(hog <-chan error) { wantText(t, receive(t, hog), "canceled") })
	})
}

func TestWaitingLockAllKeepsAFreeNameOnlyBriefly(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		holder, waiter := ready(t, cl), ready(t, cl)
		b := everywhere(t, cl, holder, "b")
		both := background(func() *redlock.Lock { return lockAll(t, waiter, []string{"a", "b"}) })
		awaitTaken(t, cl.Nodes, "__redlock__:queue:b")

		// If a stayed reserved until b was free, this would be a deadlock.
		start := time.Now()
		unlock(t, await(t, holder, "a"))
		within(t, cl, start, 500*time.Millisecond)
		unlock(t, b)
		unlock(t, receive(t, both))
	})
}

func TestReadersShareAndExcludeAllOthers(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		a, b := ready(t, cl), ready(t, cl)
		readers := []*redlock.Lock{take(t, a, "doc", redlock.Shared()), take(t, b, "doc", redlock.Shared()), take(t, a, "doc", redlock.Shared())}
		var highest int64
		for _, reader := range readers {
			refused(t, b, "doc", redlock.ErrHeld)
			refused(t, b, "doc", redlock.ErrHeld, redlock.WithPermits(5))
			if newRedsync(cl.Clients()).NewMutex("doc").TryLock() == nil {
				t.Fatal("redsync got in beside a reader")
			}
			testbed.Check(t, reader.Extend(t.Context(), 20*time.Second))
			highest = max(highest, reader.Token())
			unlock(t, reader)
		}
		writer := await(t, b, "doc")
		if writer.Token() <= highest {
			t.Fatalf("writer's token %d after reader's %d", writer.Token(), highest)
		}
		refused(t, a, "doc", redlock.ErrHeld, redlock.Shared())
		unlock(t, writer)
		awaitClean(t, cl)
	})
}

func TestForeignValueThatEndsLikeAReadersMeansHeld(t *testing.T) {
	testbed.Each(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		c, admin := ready(t, cl), cl.Nodes[0].Admin
		take(t, c, "ours", redlock.Shared())
		foreign := "abc" + admin.Get(t.Context(), "ours").Val()[3:]
		testbed.Check(t, admin.Set(t.Context(), "x", foreign, time.Minute).Err())
		refused(t, c, "x", redlock.ErrHeld, redlock.Shared())
	})
}

func TestEachReaderExpiresByItself(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		brief := take(t, c, "doc", redlock.Shared(), redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		long := take(t, c, "doc", redlock.Shared(), redlock.WithTTL(time.Hour))
		wantErr(t, awaitEnd(t, brief), redlock.ErrLost)
		refused(t, c, "doc", redlock.ErrHeld)

		// The key must not outlive a reader that crashed, by the TTL of one that left.
		take(t, c, "doc", redlock.Shared(), redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		unlock(t, long)
		start := time.Now()
		unlock(t, await(t, c, "doc"))
		within(t, cl, start, 1010*time.Millisecond)
		awaitClean(t, cl)
	})
}

func TestWaitingWriterIsNotStarvedByReaders(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		readers, writer := ready(t, cl), ready(t, cl)
		first := everywhere(t, cl, readers, "doc", redlock.Shared())
		written := background(func() *redlock.Lock { return await(t, writer, "doc") })
		awaitTaken(t, cl.Nodes, "__redlock__:queue:doc")

		refused(t, readers, "doc", redlock.ErrHeld, redlock.Shared())
		var inside gauge
		late := background(func() bool {
			together(20, func(int) {
				l := await(t, readers, "doc", redlock.Shared())
				inside.add(1)
				testbed.Eventually(t, "all readers are in", func() bool { return inside.peak() == 20 })
				unlock(t, l)
			})
			return true
		})
		unlock(t, first)
		l := receive(t, written)
		if inside.peak() != 0 {
			t.Fatal("a later reader got in before the writer")
		}
		unlock(t, l)
		receive(t, late)
	})
}

func TestAllPermitsAndNoMoreCanBeTakenAtOnce(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		slow := redlock.WithNodeTimeout(patience)
		clients := []*redlock.Client{ready(t, cl, slow), ready(t, cl, slow), ready(t, cl, slow)}
		sizes := []int{1, 2, 7, 50}
		if cl.Real() {
			sizes = append(sizes, 1000)
		}
		for _, k := range sizes {
			name, opts := fmt.Sprint("pool", k), []redlock.LockOption{redlock.WithPermits(k), redlock.WithTTL(time.Minute)}
			locks := make([]*redlock.Lock, k)
			together(k, func(i int) { locks[i] = take(t, clients[i%3], name, opts...) })
			refused(t, clients[0], name, redlock.ErrHeld, opts...)

			unlock(t, locks[k/2])
			locks[k/2] = await(t, clients[1], name, opts...)
			together(k, func(i int) { unlock(t, locks[i]) })
		}
		awaitClean(t, cl)
	})
}

func TestPermitsHoldUnderContention(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		clients := []*redlock.Client{ready(t, cl), ready(t, cl), ready(t, cl)}
		var inside gauge
		together(15, func(i int) {
			for range 2 {
				l := await(t, clients[i%3], "pool", redlock.WithPermits(4))
				inside.add(1)
				testbed.Eventually(t, "all permits have been in use", func() bool { return inside.peak() >= 4 })
				time.Sleep(2 * time.Millisecond)
				inside.add(-1)
				unlock(t, l)
			}
		})
		if inside.most != 4 {
			t.Fatalf("%d holders of 4 permits", inside.most)
		}
	})
}

// Counting holders on each node would let all three in: each node sees only two.
func TestThreeMajoritiesDoNotGetTwoPermits(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		granted := 0
		for i := range 3 {
			nodes, links := cl.LinkedClients()
			links[i].Cut()
			_, err := borrow(t, nodes).TryLock(t.Context(), "pool", redlock.WithPermits(2))
			if err == nil {
				granted++
			} else {
				wantErr(t, err, redlock.ErrHeld)
			}
		}
		if granted != 2 {
			t.Fatalf("%d holders of 2 permits", granted)
		}
	})
}

func TestDifferentKindsExcludeEachOther(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		kinds := []redlock.LockOption{redlock.WithMetadata("plain"), redlock.Shared(), redlock.WithPermits(2), redlock.WithPermits(20)}
		for i, kind := range kinds {
			var locks []*redlock.Lock
			for range min(i+1, 2) {
				locks = append(locks, take(t, c, "x", kind))
				for j, other := range kinds {
					if j != i {
						refused(t, c, "x", redlock.ErrHeld, other)
					}
				}
			}
			each(locks, func(l *redlock.Lock) { unlock(t, l) })
		}
	})
}

// kinds has a way to take each kind of lock on "x". A reader or a permit is stored
// in another way once it has had company.
var kinds = map[string]taker{
	"plain": func(tb testing.TB, c *redlock.Client, opts ...redlock.LockOption) *redlock.Lock {
		return await(tb, c, "x", opts...)
	},
	"all": func(tb testing.TB, c *redlock.Client, opts ...redlock.LockOption) *redlock.Lock {
		return lockAll(tb, c, []string{"w", "x"}, opts...)
	},
	"reader": func(tb testing.TB, c *redlock.Client, opts ...redlock.LockOption) *redlock.Lock {
		return await(tb, c, "x", append(opts, redlock.Shared())...)
	},
	"reader in a group": func(tb testing.TB, c *redlock.Client, opts ...redlock.LockOption) *redlock.Lock {
		defer unlock(tb, await(tb, c, "x", redlock.Shared()))
		return await(tb, c, "x", append(opts, redlock.Shared())...)
	},
	"permit in a group": func(tb testing.TB, c *redlock.Client, opts ...redlock.LockOption) *redlock.Lock {
		defer unlock(tb, await(tb, c, "x", redlock.WithPermits(3)))
		return await(tb, c, "x", append(opts, redlock.WithPermits(3))...)
	},
}

type taker = func(testing.TB, *redlock.Client, ...redlock.LockOption) *redlock.Lock

func TestEveryKindRenewsAndLearnsOfLoss(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		c := ready(t, cl)
		l := take(t, c, redlock.WithTTL(1500*time.Millisecond))
		time.Sleep(2 * time.Second)
		stillHeld(t, l)
		refused(t, c, "x", redlock.ErrHeld)

		// A renewal that wins between two nodes' deletions rightly plants the lock again.
		testbed.Eventually(t, "the lock ends", func() bool {
			erase(t, cl.Nodes, "x")
			return l.Context().Err() != nil
		})
		wantErr(t, context.Cause(l.Context()), redlock.ErrLost)
	})
}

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
		awaitClean(t, cl)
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
