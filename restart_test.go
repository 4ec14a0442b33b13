package redlock_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func flush(tb testing.TB, nodes ...*testbed.Node) {
	tb.Helper()
	for _, n := range nodes {
		testbed.Check(tb, n.Admin.FlushAll(tb.Context()).Err())
	}
}

// wipe restarts a node without its data.
func wipe(tb testing.TB, n *testbed.Node) {
	tb.Helper()
	if n.Process != nil {
		n.Process.Restart()
	} else {
		flush(tb, n)
	}
}

// bareMajority takes "x" on the first three of five nodes only, and keeps the
// holder from ever telling any node of it again.
func bareMajority(tb testing.TB, cl *testbed.Cluster, opts ...redlock.Option) *redlock.Lock {
	tb.Helper()
	nodes, links := cl.LinkedClients()
	each(links[3:], (*testbed.Link).Cut)
	l := take(tb, borrow(tb, nodes, opts...), "x", redlock.WithTTL(time.Hour))
	each(links, (*testbed.Link).Cut)
	return l
}

// The ways in which a server loses a lock, each prepared before the lock is taken.
var losses = map[string]struct {
	prepare, lose func(*testing.T, *testbed.Node)
	says          string
}{
	"restart": {lose: func(_ *testing.T, n *testbed.Node) { n.Process.Restart() }, says: "restarted empty"},
	"flush":   {lose: func(t *testing.T, n *testbed.Node) { flush(t, n) }, says: "flushed"},
	"delete": {says: "flushed", lose: func(t *testing.T, n *testbed.Node) {
		testbed.Check(t, n.Admin.Del(t.Context(), "x", markerKey).Err())
	}},
	"flush and hide": {says: "flushed", lose: func(t *testing.T, n *testbed.Node) {
		flush(t, n)
		testbed.Check(t, n.Admin.ConfigResetStat(t.Context()).Err())
	}},
	"snapshot": {
		prepare: func(t *testing.T, n *testbed.Node) { testbed.Check(t, n.Admin.Save(t.Context()).Err()) },
		lose:    func(_ *testing.T, n *testbed.Node) { n.Process.Restart() },
		says:    "older data",
	},
	"evicted marker": {says: "flushed", lose: func(t *testing.T, n *testbed.Node) {
		squeezeOut(t, n, "allkeys-lru", "x", markerKey)
	}},
}

// squeezeOut leaves a server no memory until it has evicted the keys.
func squeezeOut(t *testing.T, n *testbed.Node, policy string, keys ...string) {
	t.Helper()
	testbed.Check(t, n.Admin.ConfigSet(t.Context(), "maxmemory-policy", policy).Err())
	testbed.Check(t, n.Admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	each(keys, func(key string) { awaitFree(t, []*testbed.Node{n}, key) })
	testbed.Check(t, n.Admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
}

// briefWindow is a restart window that a test in real time can wait out.
const briefWindow = 3 * time.Second

// refusedWhileHeld checks that the only way to get "x" is to wait out l.
func refusedWhileHeld(t *testing.T, c *redlock.Client, l *redlock.Lock) error {
	t.Helper()
	_, err := c.TryLock(t.Context(), "x")
	if err == nil {
		if l.Context().Err() == nil {
			t.Fatal("two holders")
		}
		t.Skip("the machine stalled for a whole restart window")
	}
	wantErr(t, err, redlock.ErrHeld)
	return err
}

func TestNodeThatForgotDoesNotVote(t *testing.T) {
	t.Parallel()
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cl, window := testbed.Real(t, 5), redlock.WithRestartWindow(briefWindow)
			old := ready(t, cl, window)
			if loss.prepare != nil {
				loss.prepare(t, cl.Nodes[2])
			}
			l := bareMajority(t, cl, window)
			loss.lose(t, cl.Nodes[2])
			_ = refusedWhileHeld(t, connect(t, cl, window), l)
			awaitFree(t, cl.Nodes[3:], "x")
			wantText(t, refusedWhileHeld(t, old, l), cl.Nodes[2].Addr, "sitting out for another", loss.says)

			// It votes again once the holder can no longer trust its confirmation.
			next := await(t, old, "x")
			if l.Context().Err() == nil || next.Token() <= l.Token() {
				t.Fatal("the next holder came too soon, or with too low a token")
			}
		})
	}
}

func TestMarkerAloneCatchesAFlush(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		for _, n := range cl.Nodes {
			if cl.Real() {
				testbed.Check(t, n.Admin.Do(t.Context(), "acl", "setuser", testbed.User, "-info").Err())
			}
		}
		ready(t, cl)
		l := bareMajority(t, cl)
		flush(t, cl.Nodes[2])
		wantText(t, refusedWhileHeld(t, connect(t, cl), l), "sitting out")
	})
}

func TestPromotedReplicaDoesNotVote(t *testing.T) {
	t.Parallel()
	ctx, window := t.Context(), redlock.WithRestartWindow(briefWindow)
	addrs, _ := startServers(t, 6)
	admin := plainClients(t, addrs)
	testbed.Check(t, borrow(t, admin[:5], window).Do(ctx, "warm", nothing))

	host, port, _ := net.SplitHostPort(addrs[2])
	testbed.Check(t, admin[2].ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err())
	testbed.Check(t, admin[5].Do(ctx, "replicaof", host, port).Err())
	testbed.Eventually(t, "the replica has the marker", func() bool { return admin[5].Exists(ctx, markerKey).Val() == 1 })
	testbed.Check(t, admin[5].Do(ctx, "replicaof", "no", "one").Err())

	// The holder gets only the first three nodes.
	nodes := plainClients(t, addrs[:5])
	each(nodes[3:], func(n *redis.Client) { testbed.Check(t, n.Close()) })
	l := take(t, borrow(t, nodes, window), "x", redlock.WithTTL(2900*time.Millisecond), redlock.WithoutRenewal())
	rival := borrow(t, []*redis.Client{admin[0], admin[1], admin[5], admin[3], admin[4]}, window)
	wantText(t, refusedWhileHeld(t, rival, l), addrs[5], "failed over")
}

func TestLockSurvivesARollingRestart(t *testing.T) {
	testbed.Table(t, 3, kinds, func(t *testing.T, cl *testbed.Cluster, take taker) {
		window := redlock.WithRestartWindow(3 * time.Second)
		c := ready(t, cl, window)
		l := take(t, c, redlock.WithTTL(3*time.Second))
		for _, n := range cl.Nodes {
			wipe(t, n)
			awaitTaken(t, []*testbed.Node{n}, "x")
			time.Sleep(400 * time.Millisecond)
		}
		time.Sleep(3 * time.Second)
		stillHeld(t, l)
		refused(t, connect(t, cl, window), "x", redlock.ErrHeld)
		unlock(t, l)
		awaitFree(t, cl.Nodes, "x")
	})
}

func TestOldRestartCountsFromItsDiscovery(t *testing.T) {
	t.Parallel()
	cl, window := testbed.Real(t, 3), redlock.WithRestartWindow(briefWindow)
	testbed.Check(t, ready(t, cl, window).Close())
	testbed.Check(t, cl.Nodes[0].Admin.Save(t.Context()).Err())
	each(cl.Nodes[:2], func(n *testbed.Node) { n.Process.Restart() })
	time.Sleep(briefWindow + time.Second)

	c, start := connect(t, cl, window), time.Now()
	unlock(t, await(t, c, "x"))
	if took := time.Since(start); took < briefWindow-10*time.Millisecond {
		t.Fatalf("granted %v after the restarts were discovered", took)
	}
}

func TestEvictedLockIsStillHeldAndItsNodeStillVotes(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 5)
	rival := ready(t, cl)
	l := bareMajority(t, cl)
	squeezeOut(t, cl.Nodes[2], "volatile-lru", "x")
	_ = refusedWhileHeld(t, rival, l)
	each(cl.Nodes[:2], cut)
	unlock(t, take(t, rival, "y"))
}

func TestSimultaneousFirstCallsAllSucceed(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		clients := make([]*redlock.Client, 20)
		for i := range clients {
			nodes, links := cl.LinkedClients()
			for j, link := range links {
				link.Delay(time.Duration((i*j)%7) * time.Millisecond)
			}
			clients[i] = borrow(t, nodes, redlock.WithNodeTimeout(patience))
		}
		together(len(clients), func(i int) {
			time.Sleep(time.Duration(i) * time.Millisecond)
			unlock(t, take(t, clients[i], freshName()))
		})
	})
}

// firstLoadCalls is how often a first probe tries the script before it loads it.
const firstLoadCalls = 2

func TestClientAdmitsNodesOnARosterThatItSees(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		// The founder reaches one node with its roster, and no more.
		nodes, links := cl.LinkedClients()
		each(links, func(l *testbed.Link) { l.Delay(10 * time.Millisecond) })
		for i := range 2 {
			nodes[i].AddHook(&testbed.ScriptCounter{Before: func(n int64) {
				if n == firstLoadCalls+2 {
					links[i].Cut()
				}
			}})
		}
		refused(t, borrow(t, nodes), "x", redlock.ErrNoQuorum)
		if !cl.Nodes[2].Admin.HExists(t.Context(), markerKey, "founders").Val() {
			t.Fatal("the founder did not get as far as was planned")
		}
		unlock(t, take(t, connect(t, cl), "y"))
	})
}

func TestSetWithAPastIsNotFoundedAgain(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		flush(t, cl.Nodes[:2]...)
		cl.Nodes[2].Delay(200 * time.Millisecond)
		err := refusal(t, connect(t, cl, redlock.WithNodeTimeout(patience)), "x", redlock.ErrNoQuorum)
		wantText(t, err, cl.Nodes[0].Addr, cl.Nodes[1].Addr, "sitting out")

		// A client's own memory counts as a past too.
		flush(t, cl.Nodes...)
		wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "sitting out")
	})
}

func TestNodesThatChangeBetweenProbesAreNotFounded(t *testing.T) {
	testbed.Table(t, 3, map[string]bool{"flushed": false, "as new": true}, func(t *testing.T, cl *testbed.Cluster, asNew bool) {
		nodes := cl.Clients()
		for i, node := range cl.Nodes[:2] {
			nodes[i].AddHook(&testbed.ScriptCounter{Before: func(n int64) {
				if n != firstLoadCalls+1 {
					return
				}
				flush(t, node)
				if asNew { // only its incarnation shows the change
					testbed.Check(t, node.Admin.ScriptFlush(t.Context()).Err())
				}
				if asNew && cl.Real() {
					testbed.Check(t, node.Admin.ConfigResetStat(t.Context()).Err())
				}
			}})
		}
		c := borrow(t, nodes, redlock.WithNodeTimeout(patience))
		wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "sitting out")
		if !asNew { // a flush is a past, which no later pair of probes undoes
			wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "sitting out")
		}
	})
}

func TestNewSetWithANodeDownWorksAfterTheWindow(t *testing.T) {
	for name, fault := range map[string]func(*testbed.Node){"cut": cut, "silent": stall} {
		t.Run(name, func(t *testing.T) {
			testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
				fault(cl.Nodes[0])
				c, start := connect(t, cl), time.Now()
				wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "sitting out")
				unlock(t, await(t, c, "x"))
				if took := time.Since(start); took < 10*time.Second || took > 12*time.Second {
					t.Fatalf("granted after %v, want just over the default window of 10s", took)
				}
			})
		})
	}
}

func TestShortDeadlinesStillFoundASetWithASlowNode(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		cl.Nodes[0].Delay(100 * time.Millisecond)
		c, start := connect(t, cl), time.Now()
		testbed.Eventually(t, "a call succeeds", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			return c.Do(ctx, "x", nothing) == nil
		})
		within(t, cl, start, 2*time.Second)
	})
}

func TestRestartWindowsNeedNotAgree(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		for _, window := range []time.Duration{0, 5 * time.Second, time.Minute} {
			other := connect(t, cl, redlock.WithRestartWindow(window))
			l := await(t, other, "x")
			refused(t, c, "x", redlock.ErrHeld)
			unlock(t, l)
			unlock(t, await(t, c, "x"))
		}
	})
}

func TestWindowZeroTurnsTheGuardOff(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl, redlock.WithRestartWindow(0))
		flush(t, cl.Nodes...)
		if l := take(t, c, "x", redlock.WithTTL(time.Hour)); time.Until(l.Until()) < 59*time.Minute {
			t.Fatalf("only %v left", time.Until(l.Until()))
		}
	})
}

func TestLongTTLIsTrustedOneWindowAtATime(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		start := time.Now()
		l := take(t, c, "x", redlock.WithTTL(5*time.Minute), redlock.WithoutRenewal())
		if left := time.Until(l.Until()); left > 10*time.Second {
			t.Fatalf("one confirmation is trusted for %v", left)
		}
		time.Sleep(4*time.Minute + 55*time.Second)
		stillHeld(t, l)
		wantErr(t, awaitEnd(t, l), redlock.ErrLost)
		awaitFree(t, cl.Nodes, "x")
		within(t, cl, start, 5*time.Minute+10*time.Millisecond)

		l = take(t, c, "y", redlock.WithTTL(time.Hour), redlock.WithoutRenewal())
		each(cl.Nodes, cut)
		time.Sleep(10 * time.Second)
		wantErr(t, context.Cause(l.Context()), redlock.ErrLost)
	})
}

// A rival gets the first node's vote, which then forgets it and confirms the
// holder instead. The holder stops reaching the third node, where its key runs
// out, and the rival's request arrives there after a delay.
func TestForgottenVoteCannotMakeASecondHolder(t *testing.T) {
	for name, c := range map[string]struct{ ttl, delay time.Duration }{
		"the vote expires":          {ttl: 6 * time.Second, delay: 6500 * time.Millisecond},
		"the node does not confirm": {ttl: time.Second, delay: 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
				ready(t, cl)
				holderNodes, holderLinks := cl.LinkedClients()
				rivalNodes, rivalLinks := cl.LinkedClients()
				rival := borrow(t, rivalNodes, redlock.WithNodeTimeout(10*time.Second))
				warm(t, cl, rival)
				squat(t, cl.Nodes[:1], "x")
				l := take(t, borrow(t, holderNodes), "x", redlock.WithTTL(c.ttl))
				time.Sleep(time.Millisecond)
				erase(t, cl.Nodes[:1], "x")

				each(rivalLinks[1:], (*testbed.Link).Stall)
				both := background(func() bool {
					_, err := rival.TryLock(t.Context(), "x", redlock.WithTTL(20*time.Second))
					return err == nil && l.Context().Err() == nil
				})
				awaitTaken(t, cl.Nodes[:1], "x")
				flush(t, cl.Nodes[0])
				holderLinks[2].Cut()
				time.Sleep(c.delay)
				each(rivalLinks, (*testbed.Link).Heal)
				if receive(t, both) {
					t.Fatal("two holders")
				}
			})
		})
	}
}

func TestOneServerIsOneVote(t *testing.T) {
	testbed.Table(t, 2, map[string]int{"same database": 0, "another database": 1}, func(t *testing.T, cl *testbed.Cluster, db int) {
		if cl.Real() {
			testbed.Check(t, cl.Nodes[0].Admin.Do(t.Context(), "acl", "setuser", testbed.User, "+select").Err())
		} else if db != 0 {
			t.Skip("without INFO, only the same address shows two databases to be one server")
		}
		alias := cl.Nodes[0].Options()
		alias.Addr, alias.DB = "127.0.0.9:0", db
		c := connectVia(t, cl, append(cl.Clients(), cl.Client(alias)), redlock.WithRestartWindow(briefWindow))
		unlock(t, await(t, c, "x"))
		cl.Nodes[1].Cut()
		wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "same server as", alias.Addr, cl.Nodes[0].Addr)
	})
}

func TestUnlockAfterRestartsIsNoLoss(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		l := everywhere(t, cl, ready(t, cl), "x")
		flush(t, cl.Nodes...)
		unlock(t, l)
	})
}

func TestNameIsFreeAfterUnlockWhileANodeSitsOut(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		rival := ready(t, cl)
		nodes, links := cl.LinkedClients()
		l := everywhere(t, cl, borrow(t, nodes), "x")
		flush(t, cl.Nodes[0])
		links[2].Delay(10 * time.Millisecond)
		unlock(t, l)
		take(t, rival, "x")
	})
}

// notReady checks that Ready fails for want of a quorum, and whether it blames a sit-out.
func notReady(t *testing.T, c *redlock.Client, sittingOut bool) error {
	t.Helper()
	err := c.Ready(t.Context())
	if wantErr(t, err, redlock.ErrNoQuorum); errors.Is(err, redlock.ErrSittingOut) != sittingOut {
		t.Fatalf("got %v, want ErrSittingOut to be %v", err, sittingOut)
	}
	return err
}

func TestReadyNeedsAMajority(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := connect(t, cl)
		testbed.Check(t, c.Ready(t.Context()))
		warm(t, cl, c)
		cut(cl.Nodes[0])
		testbed.Check(t, c.Ready(t.Context()))
		testbed.Check(t, connect(t, cl).Ready(t.Context()))
		cut(cl.Nodes[1])
		_ = notReady(t, c, false)
		_ = notReady(t, connect(t, cl), false)
		heal(cl.Nodes[1])
		testbed.Eventually(t, "the client is ready again", func() bool { return c.Ready(t.Context()) == nil })
	})
}

func TestReadyDoesNotWaitForAFrozenMinority(t *testing.T) {
	testbed.Virtual(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		each(cl.Nodes[:2], stall)
		for _, c := range []*redlock.Client{c, connect(t, cl)} {
			for range 5 {
				start := time.Now()
				testbed.Check(t, c.Ready(t.Context()))
				within(t, cl, start, time.Millisecond)
				time.Sleep(time.Second)
			}
		}
		stall(cl.Nodes[2])
		start := time.Now()
		_ = notReady(t, c, false)
		within(t, cl, start, 1100*time.Millisecond) // the node timeout, and a pause between tries
		each(cl.Nodes, heal)
	})
}

func TestReadySaysWhenNodesSitOut(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		flush(t, cl.Nodes[0])
		testbed.Check(t, c.Ready(t.Context()))
		flush(t, cl.Nodes[1])
		start := time.Now()
		_ = notReady(t, c, true)
		_ = notReady(t, connect(t, cl), true)
		within(t, cl, start, time.Millisecond)

		// The end of the sit-out would not make a majority.
		each(cl.Nodes[1:], cut)
		time.Sleep(time.Second)
		_ = notReady(t, c, false)
		each(cl.Nodes, heal)
		time.Sleep(11 * time.Second)
		testbed.Check(t, c.Ready(t.Context()))
		take(t, c, "x")
	})
}

func TestProbesAloneSeeANewSetWithANodeDownBecomeReady(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		cut(cl.Nodes[0])
		c := connect(t, cl)
		_ = notReady(t, c, true)
		time.Sleep(11 * time.Second)
		testbed.Check(t, c.Ready(t.Context()))
		take(t, c, "x")
	})
}

func TestFullNodesAreNotReady(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 3)
	c := ready(t, cl)
	limit := func(n *testbed.Node, bytes string) {
		testbed.Check(t, n.Admin.ConfigSet(t.Context(), "maxmemory", bytes).Err())
		time.Sleep(10 * time.Millisecond) // a node is examined at most every 5 ms
	}
	limit(cl.Nodes[0], "1")
	testbed.Check(t, c.Ready(t.Context()))
	limit(cl.Nodes[1], "1")
	wantText(t, notReady(t, c, false), "OOM")
	wantText(t, notReady(t, connect(t, cl), false), "OOM")
	limit(cl.Nodes[1], "0")
	testbed.Check(t, c.Ready(t.Context()))
}

func TestReadyCostsOneCallForEachNode(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var calls testbed.ScriptCounter
		c := borrow(t, calls.On(cl.Clients()))
		probe := func(times int) {
			for range times {
				testbed.Check(t, c.Ready(t.Context()))
				time.Sleep(time.Second)
			}
		}
		probe(1)
		calls.Store(0)
		if probe(30); calls.Load() != 90 {
			t.Errorf("30 probes made %d script calls on 3 nodes", calls.Load())
		}
		testbed.Check(t, c.Close())
		wantErr(t, c.Ready(t.Context()), redlock.ErrClosed)
	})
}
