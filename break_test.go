package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/wire"
)

func TestBreakFreesOnlyThatHolder(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		window := redlock.WithRestartWindow(2 * time.Second)
		c, operator := ready(t, cl, window), ready(t, cl, window)
		kept, broken := take(t, c, "x", redlock.Shared()), take(t, c, "x", redlock.Shared())
		for _, try := range []struct {
			token int64
			found bool
		}{{1, false}, {broken.Token(), true}, {broken.Token(), false}} {
			if found, err := operator.Break(t.Context(), "x", try.token); found != try.found || err != nil {
				t.Fatalf("Break of %d gives %v, %v", try.token, found, err)
			}
		}
		wantText(t, awaitEnd(t, broken), "broken")
		testbed.Check(t, kept.Extend(t.Context(), time.Minute))
		if h := holders(t, c, "x"); len(h) != 1 || h[0].Token != kept.Token() {
			t.Fatalf("the holders are %+v", h)
		}
	})
}

func TestBrokenLockIsNotReplantedFromAMinority(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		holderNodes, holderLinks := cl.LinkedClients()
		operatorNodes, operatorLinks := cl.LinkedClients()
		l := everywhere(t, cl, connectVia(t, cl, holderNodes), "x", redlock.WithTTL(time.Minute))
		operator := connectVia(t, cl, operatorNodes)
		holderLinks[0].Cut()
		operatorLinks[2].Cut()
		broken := background(func() error { _, err := operator.Break(t.Context(), "x", l.Token()); return err })
		awaitTaken(t, cl.Nodes[:2], "__redlock__:revoked:"+cl.Nodes[2].Admin.Get(t.Context(), "x").Val()[:wire.IdentityEnd])
		wantErr(t, l.Extend(t.Context(), time.Minute), redlock.ErrLost)
		wantErr(t, l.Unlock(t.Context()), redlock.ErrLost)
		testbed.Check(t, receive(t, broken))
	})
}

func TestBrokenHolderHasLostBeforeARivalEnters(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		window := redlock.WithRestartWindow(2 * time.Second)
		operator, rival := ready(t, cl, window), ready(t, cl, window)
		nodes, links := cl.LinkedClients()
		l := take(t, connectVia(t, cl, nodes, window), redlock.WithTTL(time.Hour))
		time.Sleep(50 * time.Millisecond)
		each(links, (*testbed.Link).Cut) // so that it learns of nothing
		entered := background(func() error { await(t, rival, "x"); return l.Context().Err() })

		start := time.Now()
		if found, err := operator.Break(t.Context(), "x", l.Token()); !found || err != nil {
			t.Fatalf("Break gives %v, %v", found, err)
		}
		within(t, cl, start, 2100*time.Millisecond)
		if l.Context().Err() == nil || receive(t, entered) == nil {
			t.Fatal("the name was free while the broken holder trusted its lease")
		}
	})
}

func TestBreakReturnsOnceTheHolderLetsGo(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, operator := ready(t, cl), ready(t, cl)
		start := time.Now()
		err := c.Do(t.Context(), "x", func(ctx context.Context) error {
			broken := background(func() error { _, err := operator.Break(t.Context(), "x", redlock.FromContext(ctx).Token()); return err })
			t.Cleanup(func() { testbed.Check(t, receive(t, broken)) })
			receive(t, ctx.Done())
			refused(t, operator, "x", redlock.ErrHeld)
			return nil
		})
		wantText(t, err, "broken")
		take(t, operator, "x")
		within(t, cl, start, 3400*time.Millisecond)
		time.Sleep(time.Second)
	})
}

func TestNodeThatWasDownGetsTheRevocationThatItMissed(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := everywhere(t, cl, c, "x", redlock.WithTTL(time.Hour))
		revocation := "__redlock__:revoked:" + cl.Nodes[2].Admin.Get(t.Context(), "x").Val()[:wire.IdentityEnd]
		cl.Nodes[2].Cut()
		_, err := c.Break(t.Context(), "x", l.Token())
		testbed.Check(t, err)
		time.Sleep(5 * time.Second)
		cl.Nodes[2].Heal()
		awaitTaken(t, cl.Nodes, revocation)
	})
}
