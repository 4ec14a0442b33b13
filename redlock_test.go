package redlock_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestLockExcludesUntilUnlocked(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		a, b := connect(t, cl), connect(t, cl)
		l := take(t, a, "x")
		wantText(t, refusal(t, b, "x", redlock.ErrHeld), `"x"`)
		refused(t, a, "x", redlock.ErrHeld)
		unlock(t, take(t, b, "other"))
		unlock(t, l)
		wantErr(t, awaitEnd(t, l), context.Canceled)
		unlock(t, take(t, b, "x"))
		awaitClean(t, cl)
	})
}

func TestKeyIsTheNameWithAnExpiry(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		const name = "a b\r\n\x00{}*'\"]] redis.call('flushall') \xff"
		for _, prefix := range []string{"", "app:"} {
			l := take(t, connect(t, cl, redlock.WithPrefix(prefix)), name)
			awaitTaken(t, cl.Nodes, prefix+name)
			admin := cl.Nodes[0].Admin
			kind, ttl := admin.Type(t.Context(), prefix+name).Val(), admin.PTTL(t.Context(), prefix+name).Val()
			if kind != "string" || ttl <= 0 || ttl > 10*time.Second {
				t.Fatalf("the key is a %s with %v left", kind, ttl)
			}
			unlock(t, l)
		}
	})
}

func TestRedsyncAndRedlockExcludeEachOther(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, theirs := ready(t, cl), newRedsync(cl.Clients()).NewMutex("x", redsync.WithTimeoutFactor(1))
		l := everywhere(t, cl, c, "x")
		if _, taken := errors.AsType[*redsync.ErrTaken](theirs.TryLock()); !taken {
			t.Fatal("redsync was not refused")
		}
		unlock(t, l)

		testbed.Check(t, theirs.Lock())
		for _, kind := range []redlock.LockOption{redlock.WithMetadata(""), redlock.Shared(), redlock.WithPermits(2)} {
			refused(t, c, "x", redlock.ErrHeld, kind)
		}
		if ok, err := theirs.Unlock(); !ok {
			t.Fatal("redsync's lock was disturbed:", err)
		}
		unlock(t, await(t, c, "x"))
	})
}

func TestUnlockThenTryLockNeverMeetsItsOwnKey(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		// Far nodes get several lanes, and a new lane's handshake lets others pass it.
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(10 * time.Millisecond) })
		c := ready(t, cl)
		together(8, func(i int) {
			for range 20 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i+1)*time.Millisecond)
				_, _ = c.TryLock(ctx, fmt.Sprint(i))
				cancel()
				unlock(t, take(t, c, fmt.Sprint(i)))
			}
		})
		awaitClean(t, cl)
	})
}

func TestBatchingCostsNoSecondRoundTrip(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(10 * time.Millisecond) })
		c := ready(t, cl)
		for round := range 2 { // the first opens the connections
			together(8, func(i int) {
				time.Sleep(time.Duration(i) * time.Millisecond)
				start := time.Now()
				take(t, c, fmt.Sprint(round, i))
				if round == 1 {
					within(t, cl, start, 10*time.Millisecond)
				}
			})
		}
	})
}

func TestLoadSharesScriptCalls(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var scripts testbed.ScriptCounter
		c := borrow(t, scripts.On(cl.Clients()), redlock.WithNodeTimeout(patience))
		warm(t, cl, c)
		together(500, func(i int) { unlock(t, take(t, c, fmt.Sprint(i))) })
		if sent := scripts.Load(); sent > 1500 {
			t.Fatalf("%d script calls for 3000 operations", sent)
		}
	})
}

func TestTokensGrowWhateverTheClocksAndMajorities(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		var last int64
		// The first two propose the very same token, and the others lower ones.
		frozen := time.Now().Add(time.Hour)
		for i, behind := range []time.Duration{0, 0, time.Minute, 24 * time.Hour, 0, 2 * time.Hour} {
			nodes, links := cl.LinkedClients()
			links[i%3].Cut()
			c := connectVia(t, cl, nodes, withWallClock(func() time.Time { return frozen.Add(-behind) }))
			l := await(t, c, "x")
			if l.Token() <= last {
				t.Fatalf("holder %d has token %d after %d", i, l.Token(), last)
			}
			last = l.Token()
			status, err := c.Inspect(t.Context(), "x")
			if testbed.Check(t, err); status.Holders[0].Token != last {
				t.Fatalf("the nodes show token %d, the holder has %d", status.Holders[0].Token, last)
			}
			unlock(t, l)
		}
	})
}

var manyNames = flag.Int("names", 5000, "how many names TestStateStaysBounded uses")

func TestStateStaysBounded(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, n := ready(t, cl, redlock.WithNodeTimeout(patience)), *manyNames
		if !cl.Real() {
			n = 2000
		}
		first := take(t, c, "first")
		unlock(t, first)
		if done := spread(n, 128, func() error { return ours(c).cycle(freshName()) }); done != int64(n) {
			t.Fatalf("%d of %d cycles succeeded", done, n)
		}
		awaitClean(t, cl)
		if fields := cl.Nodes[0].Admin.HLen(t.Context(), markerKey).Val(); fields > 1024+30 {
			t.Fatalf("the marker has %d fields", fields)
		}
		past := withWallClock(func() time.Time { return time.Now().Add(-time.Hour) })
		if again := take(t, connect(t, cl, past), "first"); again.Token() <= first.Token() {
			t.Fatalf("token %d after %d", again.Token(), first.Token())
		}
	})
}

func TestDataKeyIsLeftAloneAndNamed(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, ctx := ready(t, cl), t.Context()
		for _, n := range cl.Nodes {
			testbed.Check(t, n.Admin.HSet(ctx, "hash", "field", "data").Err())
			testbed.Check(t, n.Admin.Set(ctx, "string", "data", 0).Err())
		}
		for _, name := range []string{"hash", "string"} {
			_, err := c.Lock(ctx, name)
			wantErr(t, err, redlock.ErrInvalid)
			wantText(t, err, "holds data")
			_, err = c.LockAll(ctx, []string{"free", name}, redlock.Shared())
			wantErr(t, err, redlock.ErrInvalid)
		}
		testbed.Check(t, c.Close())
		for _, n := range cl.Nodes {
			if n.Admin.HGet(ctx, "hash", "field").Val() != "data" || n.Admin.Get(ctx, "string").Val() != "data" ||
				n.Admin.PTTL(ctx, "hash").Val() != -1 || n.Admin.PTTL(ctx, "string").Val() != -1 {
				t.Fatal("the data was touched")
			}
		}
	})
}

func TestDoReportsWhatHappened(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, failed := ready(t, cl), errors.New("failed")
		type key struct{}
		ctx := context.WithValue(t.Context(), key{}, "value")

		err := c.Do(ctx, "x", func(ctx context.Context) error {
			if redlock.FromContext(ctx).Token() == 0 || ctx.Value(key{}) != "value" {
				t.Error("the callback lacks its lock or the caller's values")
			}
			refused(t, c, "x", redlock.ErrHeld)
			return failed
		})
		if err != failed { //nolint:errorlint // it must come back untouched
			t.Fatalf("got %v, want the callback's error", err)
		}

		func() {
			defer func() { _ = recover() }()
			t.Error("Do swallowed a panic:", c.Do(ctx, "x", func(context.Context) error { panic("boom") }))
		}()
		unlock(t, take(t, c, "x"))

		for _, result := range []error{nil, failed} {
			err = c.Do(ctx, "x", func(context.Context) error {
				awaitTaken(t, cl.Nodes, "x")
				erase(t, cl.Nodes, "x")
				return result
			})
			if wantErr(t, err, redlock.ErrLost); result != nil && !errors.Is(err, result) {
				t.Fatalf("%v hides the callback's error", err)
			}
		}

		// The work is done, so a failed release must not have it repeated.
		testbed.Check(t, c.Do(ctx, "x", func(context.Context) error { each(cl.Nodes, cut); return nil }))
		each(cl.Nodes, heal)
		awaitFree(t, cl.Nodes, "x")
	})
}

func TestCancelledCallbackKeepsItsLockUntilItReturns(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		ctx, cancel := context.WithCancel(t.Context())
		testbed.Check(t, c.Do(ctx, "x", func(ctx context.Context) error {
			cancel()
			receive(t, ctx.Done())
			time.Sleep(2 * time.Second)
			stillHeld(t, redlock.FromContext(ctx))
			refused(t, c, "x", redlock.ErrHeld)
			return nil
		}, redlock.WithTTL(1500*time.Millisecond)))
		unlock(t, take(t, c, "x"))
	})
}

func TestCloseEndsEverythingAndFreesOnlyWhatHasStopped(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl, redlock.WithNodeTimeout(5*time.Second))
		held := everywhere(t, cl, c, "held", redlock.WithTTL(time.Minute))
		working := background(func() error {
			return c.Do(t.Context(), "working", func(ctx context.Context) error { <-ctx.Done(); return nil })
		})
		waiting := background(func() error { _, err := c.Lock(t.Context(), "held"); return err })
		awaitTaken(t, cl.Nodes, "__redlock__:queue:held")
		awaitTaken(t, cl.Nodes, "working")

		testbed.Check(t, c.Close())
		if count(t, cl.Nodes, "held") != 3 || count(t, cl.Nodes, "working")+count(t, cl.Nodes, "__redlock__:queue:held") != 0 {
			t.Fatal("Close must release what has stopped, and nothing else")
		}
		for _, err := range []error{
			awaitEnd(t, held), receive(t, working), receive(t, waiting),
			held.Extend(t.Context(), time.Second), held.Unlock(t.Context()), c.Do(t.Context(), "x", nothing),
		} {
			wantErr(t, err, redlock.ErrClosed)
		}
		testbed.Check(t, c.Close())
	})
}

func TestCloseDeliversReleasesToSlowNodesWithinALimit(t *testing.T) {
	testbed.Virtual(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := everywhere(t, cl, c, "x")
		cl.Nodes[0].Delay(400 * time.Millisecond)
		cl.Nodes[1].Stall()
		unlock(t, l)
		start := time.Now()
		testbed.Check(t, c.Close())
		// A timeout for the releases, and one for a read that may begin just as that ends.
		within(t, cl, start, 2*time.Second)
		if count(t, cl.Nodes[:1], "x") != 0 {
			t.Fatal("the slow node still has the key")
		}
	})
}

func TestBadInputFailsBeforeAnyIO(t *testing.T) {
	t.Parallel()
	var scripts testbed.ScriptCounter
	c, ctx := borrow(t, scripts.On(testbed.InMemory(t, 3).Clients())), t.Context()
	lock := func(name string, opts ...redlock.LockOption) error { _, err := c.Lock(ctx, name, opts...); return err }
	errOf := func(_ *redlock.Lock, err error) error { return err }
	var noContext context.Context

	for want, err := range map[string]error{
		"name is empty":                 lock(""),
		"over the limit of 16384":       lock(strings.Repeat("x", 20000)),
		"reserved":                      lock("__redlock__:node"),
		"TTL 0s is not positive":        lock("x", redlock.WithTTL(0)),
		"TTL -1s is not positive":       lock("x", redlock.WithTTL(-time.Second)),
		"TTL 2ms is too short":          lock("x", redlock.WithTTL(2*time.Millisecond)),
		"over the limit of 10 years":    lock("x", redlock.WithTTL(1<<62)),
		"wait -1ns is negative":         lock("x", redlock.WithWait(-1)),
		"maximum hold 0s":               lock("x", redlock.WithMaxHold(0)),
		"minimum hold -1ns":             lock("x", redlock.WithMinHold(-1)),
		"longer than maximum hold":      lock("x", redlock.WithMinHold(time.Hour), redlock.WithMaxHold(time.Second)),
		"0 permits":                     lock("x", redlock.WithPermits(0)),
		"neither Shared":                lock("x", redlock.WithPermits(2), redlock.Shared()),
		"metadata of 20000 bytes":       lock("x", redlock.WithMetadata(strings.Repeat("x", 20000))),
		"for RunOnce only":              lock("x", redlock.WithRetention(time.Hour)),
		"option is nil":                 lock("x", nil),
		"context is nil":                errOf(c.Lock(noContext, "x")),
		"does not take WithWait":        errOf(c.TryLock(ctx, "x", redlock.WithWait(time.Second))),
		"no names":                      errOf(c.LockAll(ctx, nil)),
		"10001 names":                   errOf(c.LockAll(ctx, numbered("x", 10001))),
		"several names":                 errOf(c.LockAll(ctx, []string{"a", "b"}, redlock.WithPermits(2))),
		"does not start with":           errOf(c.Resume(ctx, "hello")),
		"damaged":                       errOf(c.Resume(ctx, "rlh1.AAAA")),
		"function is nil":               c.Do(ctx, "x", nil),
		"window 0s":                     c.Claim(ctx, "x", 0, nothing),
		"older than the retention":      c.RunOnce(ctx, "x", time.Time{}, nothing),
		"years ahead":                   c.RunOnce(ctx, "x", time.Now().AddDate(500, 0, 0), nothing),
		"does not take WithPermits":     c.RunOnce(ctx, "x", time.Now(), nothing, redlock.WithPermits(2)),
		`lead "x": invalid: this call `: c.Lead(ctx, "x", nothing, redlock.Shared()),
	} {
		wantText(t, err, want)
		wantErr(t, err, redlock.ErrInvalid)
	}
	if scripts.Load() != 0 {
		t.Fatal("bad input reached the nodes")
	}
}

func TestOverloadLosesNoLock(t *testing.T) {
	testbed.Virtual(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		// One connection and a far node carry a tenth of what is asked of them.
		opt := cl.Nodes[0].Options()
		opt.PoolSize = 2
		cl.Nodes[0].Delay(20 * time.Millisecond)
		c := borrow(t, []*redis.Client{cl.Client(opt)})
		l := take(t, c, "x", redlock.WithTTL(500*time.Millisecond))
		var failed atomic.Int32
		together(20_000, func(int) {
			if _, err := c.Inspect(t.Context(), "y"); err != nil {
				failed.Add(1)
			}
		})
		stillHeld(t, l)
		if failed.Load() > 0 {
			t.Fatalf("%d calls failed instead of waiting", failed.Load())
		}
	})
}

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
		if e := seen.await(t, redlock.Released, 1); e.Duration.Round(time.Millisecond) != 7*time.Second || e.Err != nil || len(seen.of(redlock.Renewed)) != 2 {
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
