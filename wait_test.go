package redlock_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

const queueKey = "__redlock__:queue:x"

// awaitQueue waits until n clients have tickets for "x" on the given nodes.
func awaitQueue(tb testing.TB, nodes []*testbed.Node, n int) {
	tb.Helper()
	testbed.Eventually(tb, "the waiters have their tickets", func() bool {
		return !slices.ContainsFunc(nodes, func(node *testbed.Node) bool {
			return node.Admin.ZCard(tb.Context(), queueKey).Val() != int64(n)
		})
	})
}

// waiter starts a Lock of "x" that must succeed.
func waiter(tb testing.TB, c *redlock.Client) <-chan *redlock.Lock {
	return background(func() *redlock.Lock { return await(tb, c, "x") })
}

// An entry is the lock that one of several waiters has got.
type entry struct {
	waiter int
	lock   *redlock.Lock
}

// queueUp starts a waiter for "x" in each client, one after the other, and returns their
// locks as they come. The given nodes are those that get the tickets.
func queueUp(tb testing.TB, nodes []*testbed.Node, clients ...*redlock.Client) <-chan entry {
	turns := make(chan entry, len(clients))
	for i, c := range clients {
		go func() { turns <- entry{i, await(tb, c, "x")} }()
		awaitQueue(tb, nodes, i+1)
	}
	return turns
}

func TestWaitersEnterInOrderAndAtOnce(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := everywhere(t, cl, c, "x")
		cl.Nodes[0].Cut()
		cl.Nodes[1].Stall()
		defer cl.Nodes[1].Cut() // or closing each client waits for it
		var clients []*redlock.Client
		for range 6 {
			clients = append(clients, connect(t, cl))
		}
		turns := queueUp(t, cl.Nodes[2:], clients...)
		time.Sleep(1500 * time.Millisecond)
		for i := range clients {
			start := time.Now()
			unlock(t, l)
			refused(t, c, "x", redlock.ErrHeld)
			next := receive(t, turns)
			// A busy machine can hold a waiter up until it is passed over, so only virtual time
			// is held to the order. The script's own tests check it on a real server.
			if l = next.lock; next.waiter != i && !cl.Real() {
				t.Fatalf("waiter %d had turn %d", next.waiter, i)
			}
			within(t, cl, start, 0)
		}
	})
}

// One node wakes the first waiter while the release is still on its way to the other, and
// the third is silent. So the waiter's ballot is split, and it steps back for the holder.
func TestWaiterThatStepsBackStillHearsOfItsTurn(t *testing.T) {
	for _, roundTrip := range []time.Duration{50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond} {
		testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
			holder, holderLinks := cl.LinkedClients()
			first, firstLinks := cl.LinkedClients()
			patient := redlock.WithNodeTimeout(patience)
			ready(t, cl)
			l := everywhere(t, cl, borrow(t, holder, patient), "x")
			turns := queueUp(t, cl.Nodes, borrow(t, first, patient), connect(t, cl))

			firstLinks[0].Stall()
			defer firstLinks[0].Cut()
			each(firstLinks[1:], func(link *testbed.Link) { link.Delay(roundTrip) })
			holderLinks[0].Cut()
			holderLinks[2].Delay(2*roundTrip + 10*time.Millisecond)
			unlock(t, l)
			for i := range 2 {
				next := receive(t, turns)
				if next.waiter != i {
					t.Fatalf("at a round trip of %v, waiter %d had turn %d", roundTrip, next.waiter, i)
				}
				unlock(t, next.lock)
			}
		})
	}
}

func TestGoroutinesOfOneClientEnterInOrder(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := take(t, c, "x")
		var order []int
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				testbed.Check(t, c.Do(t.Context(), "x", func(context.Context) error { order = append(order, i); return nil }))
			})
			time.Sleep(time.Millisecond)
		}
		unlock(t, l)
		if wg.Wait(); len(order) != 20 || !slices.IsSorted(order) {
			t.Fatal("entered in the order", order)
		}
		awaitClean(t, cl)
	})
}

func TestTenThousandGoroutinesCostWhatOneDoes(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		everywhere(t, cl, ready(t, cl), "x")
		cost := func(goroutines int) int64 {
			var scripts testbed.ScriptCounter
			c := borrow(t, scripts.On(cl.Clients()))
			together(goroutines, func(int) {
				_, err := c.Lock(t.Context(), "x", redlock.WithWait(3*time.Second))
				wantErr(t, err, redlock.ErrHeld, context.DeadlineExceeded)
			})
			testbed.Check(t, c.Close())
			return scripts.Load()
		}
		// The timer has jitter, and the slowest node is spared attempts that are already over.
		if one, many := cost(1), cost(10_000); many > 2*one {
			t.Fatalf("%d script calls for one waiter, %d for all", one, many)
		}
	})
}

func TestReleaseCausesNoStampede(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var scripts testbed.ScriptCounter
		l := everywhere(t, cl, ready(t, cl), "x")
		ctx, cancel := context.WithCancel(t.Context())
		entered := make(chan *redlock.Lock, 1)
		var wg sync.WaitGroup
		for range 200 {
			c := borrow(t, scripts.On(cl.Clients()))
			wg.Go(func() {
				if l, err := c.Lock(ctx, "x"); err == nil {
					entered <- l
				}
			})
		}
		awaitQueue(t, cl.Nodes, 200)
		for range 5 {
			time.Sleep(time.Microsecond)
			before := scripts.Load()
			unlock(t, l)
			l = receive(t, entered)
			if time.Sleep(time.Microsecond); scripts.Load()-before > 30 {
				t.Fatalf("a release caused %d script calls on 3 nodes", scripts.Load()-before)
			}
		}
		cancel()
		wg.Wait()
		unlock(t, l)
		awaitClean(t, cl)
	})
}

// On the nodes that the holders missed, each waiter is granted and lets go again.
func TestWaitersBehindBareMajoritiesDoNotKeepWakingEachOther(t *testing.T) {
	type wish struct {
		names string
		kind  redlock.LockOption
	}
	plain, shared, pair := redlock.WithMetadata(""), redlock.Shared(), redlock.WithPermits(2)
	testbed.Table(t, 5, map[string]struct{ holders, waiters []wish }{
		"plain":   {[]wish{{"x", plain}}, []wish{{"x", plain}}},
		"readers": {[]wish{{"x", plain}}, []wish{{"x", shared}, {"w x", shared}}},
		"permits": {[]wish{{"x", pair}, {"x", pair}}, []wish{{"x", pair}}},
		"sets":    {[]wish{{"x", plain}, {"y", plain}}, []wish{{"x z", plain}, {"y z", plain}}},
	}, func(t *testing.T, cl *testbed.Cluster, cast struct{ holders, waiters []wish }) {
		ready(t, cl)
		for i, w := range cast.holders {
			nodes, links := cl.LinkedClients()
			each(links[i:i+2], (*testbed.Link).Cut)
			take(t, borrow(t, nodes, redlock.WithNodeTimeout(patience)), w.names, w.kind, redlock.WithTTL(time.Minute))
		}
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(time.Millisecond) }) // or a storm would stop virtual time

		const waiters = 4
		var scripts testbed.ScriptCounter
		start := time.Now()
		together(waiters, func(i int) {
			c, w := borrow(t, scripts.On(cl.Clients()), redlock.WithNodeTimeout(patience)), cast.waiters[i%len(cast.waiters)]
			_, err := c.LockAll(t.Context(), strings.Fields(w.names), w.kind, redlock.WithWait(2*time.Second))
			wantErr(t, err, redlock.ErrHeld, context.DeadlineExceeded)
		})
		if rate := float64(scripts.Load()) / time.Since(start).Seconds() / (5 * waiters); rate > 40 {
			t.Fatalf("%.0f calls a second for each waiter and node", rate)
		}
	})
}

func TestAllWaitingReadersEnterAtExpiry(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		start := time.Now()
		everywhere(t, cl, ready(t, cl), "x", redlock.WithTTL(1234*time.Millisecond), redlock.WithoutRenewal())
		together(8, func(int) { await(t, connect(t, cl), "x", redlock.Shared()) })
		within(t, cl, start, 1250*time.Millisecond)
	})
}

func TestWaitEndsWithItsContextAndTheLastReason(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		l := everywhere(t, cl, c, "x")
		together(3, func(int) {
			_, err := c.Lock(t.Context(), "x", redlock.WithWait(200*time.Millisecond))
			wantErr(t, err, redlock.ErrHeld, context.DeadlineExceeded)
		})
		_, err := c.Lock(t.Context(), "x", redlock.WithWait(0))
		wantErr(t, err, redlock.ErrHeld)
		awaitFree(t, cl.Nodes, queueKey)

		ctx, cancel := context.WithCancel(t.Context())
		first := background(func() error { _, err := c.Lock(ctx, "x"); return err })
		awaitQueue(t, cl.Nodes, 1)
		second := waiter(t, ready(t, cl))
		awaitQueue(t, cl.Nodes, 2)
		cancel()
		wantErr(t, receive(t, first), redlock.ErrHeld, context.Canceled)
		start := time.Now()
		unlock(t, l)
		unlock(t, receive(t, second))
		within(t, cl, start, 0)

		// The wait is bounded, the work is not.
		testbed.Check(t, c.Do(t.Context(), "y", func(ctx context.Context) error {
			time.Sleep(10 * time.Millisecond)
			return ctx.Err()
		}, redlock.WithWait(time.Nanosecond)))

		each(cl.Nodes[:2], cut)
		_, err = c.Lock(t.Context(), "x", redlock.WithWait(300*time.Millisecond))
		wantErr(t, err, redlock.ErrNoQuorum, context.DeadlineExceeded)
	})
}

func TestBriefWaitsTellTheTruth(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		take(t, ready(t, cl), "x", redlock.WithTTL(time.Hour))
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(10 * time.Millisecond) })
		for _, want := range []error{redlock.ErrHeld, redlock.ErrNoQuorum} {
			// All but one run out behind a goroutine whose first try is unanswered.
			together(3, func(int) {
				_, err := c.Lock(t.Context(), "x", redlock.WithWait(time.Millisecond))
				wantErr(t, err, want, context.DeadlineExceeded)
			})
			each(cl.Nodes, stall)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		together(3, func(int) {
			_, err := c.Lock(ctx, "x")
			wantErr(t, err, redlock.ErrNoQuorum, context.DeadlineExceeded)
		})
	})
}

func TestWaiterEntersPromptlyAtExpiry(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		crashed := ready(t, cl)
		c, start := ready(t, cl), time.Now()
		take(t, crashed, "x", redlock.WithTTL(1234*time.Millisecond))
		testbed.Check(t, crashed.Close())
		await(t, c, "x")
		within(t, cl, start, 1240*time.Millisecond)
	})
}

func TestWaiterGetsPastRedsync(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		theirs := newRedsync(cl.Clients()).NewMutex("x")
		testbed.Check(t, theirs.Lock())
		turn := waiter(t, ready(t, cl))
		awaitQueue(t, cl.Nodes, 1)
		start := time.Now()
		_, err := theirs.Unlock()
		testbed.Check(t, err)
		receive(t, turn)
		within(t, cl, start, 100*time.Millisecond)
	})
}

func TestWaitersGetThroughWithoutMessages(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		l := everywhere(t, cl, ready(t, cl), "x")
		for _, n := range cl.Nodes {
			if cl.Real() {
				testbed.Check(t, n.Admin.Do(t.Context(), "acl", "setuser", testbed.User, "resetchannels").Err())
			} else {
				n.Memory.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
					if command == "PUBLISH" {
						peer.WriteInt(1)
					}
					return command == "PUBLISH"
				})
			}
		}
		var scripts testbed.ScriptCounter
		var inside gauge
		clients := make([]*redis.Client, 0, 3*20)
		for range 20 {
			clients = append(clients, scripts.On(cl.Clients())...)
		}
		done := background(func() bool {
			together(20, func(i int) {
				l := await(t, connectVia(t, cl, clients[3*i:3*i+3]), "x")
				inside.stay(time.Millisecond)
				unlock(t, l)
			})
			return true
		})
		awaitQueue(t, cl.Nodes, 20)
		start, before := time.Now(), scripts.Load()
		unlock(t, l)
		receive(t, done)
		within(t, cl, start, 3*time.Second)
		if rate := float64(scripts.Load()-before) / time.Since(start).Seconds() / (3 * 20); inside.most != 1 || rate > 10 {
			t.Fatalf("%d holders at once, %.1f calls a second for each waiter and node", inside.most, rate)
		}
	})
}

func TestQueueMovesPastWaitersThatCannotEnter(t *testing.T) {
	faults := map[string]func([]*testbed.Link){
		"killed":         func(links []*testbed.Link) { each(links, (*testbed.Link).Cut) },
		"frozen":         func(links []*testbed.Link) { each(links, (*testbed.Link).Swallow) },
		"sees one node":  func(links []*testbed.Link) { each(links[1:], (*testbed.Link).Cut) },
		"hears one node": func(links []*testbed.Link) { each(links[1:], (*testbed.Link).Swallow) },
	}
	testbed.Table(t, 3, faults, func(t *testing.T, cl *testbed.Cluster, fault func([]*testbed.Link)) {
		l := everywhere(t, cl, ready(t, cl), "x")
		var all [][]*testbed.Link
		for i := range 5 {
			nodes, links := cl.LinkedClients()
			c := borrow(t, nodes)
			all = append(all, links)
			background(func() error { _, err := c.Lock(t.Context(), "x"); return err })
			awaitQueue(t, cl.Nodes, i+1)
		}
		turn := waiter(t, ready(t, cl))
		awaitQueue(t, cl.Nodes, 6)

		each(all, fault)
		start := time.Now()
		unlock(t, l)
		receive(t, turn)
		within(t, cl, start, time.Second)
		each(slices.Concat(all...), (*testbed.Link).Cut)
	})
}

func TestWaitOutlastsAnOutageThatIsObserved(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		var seen events
		l := everywhere(t, cl, ready(t, cl), "x", redlock.WithTTL(time.Minute))
		turn := waiter(t, ready(t, cl, seen.observer()))
		awaitQueue(t, cl.Nodes, 1)
		each(cl.Nodes, cut)
		if down := seen.await(t, redlock.NodeDown, 3); down.Err == nil || down.Node == "" {
			t.Fatalf("%+v does not say which node or why", down)
		}
		wantErr(t, l.Unlock(t.Context()), redlock.ErrNoQuorum)
		each(cl.Nodes, heal)
		receive(t, turn)
		seen.await(t, redlock.NodeUp, 3)
	})
}

func TestOnlyClientsThatTakeLocksSubscribe(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := connect(t, cl)
		wantChannels := func(want int) {
			t.Helper()
			time.Sleep(time.Millisecond)
			if got := cl.Nodes[0].Memory.PubSubChannels("*"); len(got) != want {
				t.Fatalf("subscribed to %v, want %d channels", got, want)
			}
		}
		holders(t, c, "x")
		wantChannels(0)
		x, y := await(t, c, "x"), await(t, c, "y")
		turns := []<-chan *redlock.Lock{waiter(t, c), background(func() *redlock.Lock { return await(t, c, "y") })}
		wantChannels(1)
		unlock(t, x)
		unlock(t, y)
		each(turns, func(turn <-chan *redlock.Lock) { unlock(t, receive(t, turn)) })
		testbed.Check(t, c.Close())
		wantChannels(0)
	})
}
