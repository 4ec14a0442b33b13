package cases_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/wire"
)

const (
	// deposedWindow also bounds each lease, which must outlast the stalls of a busy machine.
	deposedWindow = 5 * time.Second
	// deposedHandover is how long a deposed primary may go on confirming.
	deposedHandover = 5 * time.Second
)

// deposedClient borrows rdb as the only node.
func deposedClient(t *testing.T, rdb *redis.Client, opts ...redlock.Option) *redlock.Client {
	t.Helper()
	return testbed.Borrow(t, []*redis.Client{rdb}, append([]redlock.Option{redlock.WithRestartWindow(deposedWindow)}, opts...)...)
}

// deposedLock waits for a lock whose key does not outlast the window.
func deposedLock(t *testing.T, c *redlock.Client, name string) *redlock.Lock {
	t.Helper()
	return testbed.Await(t, c, name, 25*time.Second, redlock.WithTTL(deposedWindow))
}

// succeedHolder has the rival take the name "x" on a server that was promoted after the
// given time, and checks that the holder has lost it by then.
func succeedHolder(t *testing.T, rival *redlock.Client, held *redlock.Lock, beforePromotion time.Time) *redlock.Lock {
	t.Helper()
	l := deposedLock(t, rival, "x")
	if held.Context().Err() == nil {
		t.Fatal("two holders")
	}
	if took := time.Since(beforePromotion); took < deposedWindow+deposedHandover {
		t.Errorf("the promoted replica granted after %v", took)
	}
	return l
}

// tryUntilAnswered returns the error of the first TryLock that does not time out. A new
// connection needs many round trips through this process's proxies, which can take seconds
// on a busy machine.
func tryUntilAnswered(t *testing.T, c *redlock.Client, name string) (err error) {
	t.Helper()
	testbed.Eventually(t, "the node answers", func() bool {
		_, err = c.TryLock(t.Context(), name)
		return !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), "no answer within")
	})
	return err
}

// wantNoGrantFromDeposed checks that an attempt fails for lack of a quorum, and says why.
func wantNoGrantFromDeposed(t *testing.T, c *redlock.Client, says string) {
	t.Helper()
	if err := tryUntilAnswered(t, c, "free"); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want no quorum and %q", err, says)
	}
}

// wantHeldByRival checks that the client sees the lock that succeedHolder took.
func wantHeldByRival(t *testing.T, c *redlock.Client) {
	t.Helper()
	if err := tryUntilAnswered(t, c, "x"); !errors.Is(err, redlock.ErrHeld) {
		t.Errorf("got %v for the rival's lock", err)
	}
}

// movingAddress is a plain address that leads to a primary, and can move to its replica.
type movingAddress struct {
	t                *testing.T
	servers          *testbed.Cluster
	primary, replica *testbed.Node
	replication      *testbed.Link
	target           atomic.Pointer[testbed.Node]
}

func newMovingAddress(t *testing.T) *movingAddress {
	t.Helper()
	servers := testbed.Real(t, 2, "--repl-diskless-sync-delay", "0")
	if os.Getenv(testbed.TLSEnv) == "1" {
		t.Skip("the servers do not replicate over TLS")
	}
	a := &movingAddress{t: t, servers: servers, primary: servers.Nodes[0], replica: servers.Nodes[1]}
	a.target.Store(a.primary)
	a.replication = testbed.NewLink(a.primary.Process.Dial)
	t.Cleanup(a.replication.Close)
	addr, err := a.replication.Listen()
	testbed.Check(t, err)
	host, port, _ := net.SplitHostPort(addr)
	testbed.Check(t, a.replica.Admin.Do(t.Context(), "replicaof", host, port).Err())
	awaitReplicas(t, a.primary.Admin, 1)
	return a
}

func (a *movingAddress) client() *redis.Client {
	opt := a.primary.Options()
	opt.Dialer = func(context.Context, string, string) (net.Conn, error) { return a.target.Load().Dial() }
	return a.servers.Client(opt)
}

// move promotes the replica, of which the primary hears nothing. Open connections stay.
func (a *movingAddress) move() {
	a.t.Helper()
	// The end of the replica's connection then waits behind an acknowledgement.
	a.moveAfter(1200 * time.Millisecond)
}

// moveAfter is move, once the replica has been silent for the given time.
func (a *movingAddress) moveAfter(silence time.Duration) {
	a.t.Helper()
	awaitReplicas(a.t, a.primary.Admin, 1)
	a.replication.Stall()
	time.Sleep(silence)
	testbed.Check(a.t, a.replica.Admin.Do(a.t.Context(), "replicaof", "no", "one").Err())
	a.target.Store(a.replica)
}

// awaitReplicas waits until n replicas have all that the primary has.
func awaitReplicas(t *testing.T, primary *redis.Client, n int64) {
	t.Helper()
	conn := primary.Conn()
	defer func() { _ = conn.Close() }()
	testbed.Eventually(t, "the replicas are in sync", func() bool {
		conn.Incr(t.Context(), "replicated")
		return conn.Wait(t.Context(), int(n), 100*time.Millisecond).Val() == n
	})
}

// openSpareConnections fills the pool as an application does.
func openSpareConnections(t *testing.T, rdb *redis.Client) {
	t.Helper()
	conns := []*redis.Conn{rdb.Conn(), rdb.Conn(), rdb.Conn(), rdb.Conn()}
	for _, conn := range conns {
		testbed.Check(t, conn.Time(t.Context()).Err())
	}
	for _, conn := range conns {
		testbed.Check(t, conn.Close())
	}
}

// countedInMarker returns the marker's count of replicas or Sentinels.
func countedInMarker(t *testing.T, server *redis.Client, field string) string {
	count, _, _ := strings.Cut(server.HGet(t.Context(), markerKey, field).Val(), " ")
	return count
}

func TestAPartitionedPrimaryStopsBeforeItsSuccessorVotes(t *testing.T) {
	t.Parallel()
	g := testbed.StartGroup(t)
	cutOff := g.Machines[0]
	// The rival must also find another Sentinel than the one that it has been asking.
	g.Machines[1].Prefer(cutOff)
	// Clients that listed the other Sentinels could time out before they reached the primary.
	holder, rival := deposedClient(t, cutOff.ClientVia(cutOff)), deposedClient(t, g.Machines[1].Client())
	held := deposedLock(t, holder, "x")
	testbed.Check(t, deposedLock(t, rival, "y").Unlock(t.Context()))

	cut := time.Now()
	cutOff.Isolate()
	next := g.AwaitSuccessor(cutOff)
	g.StopFailovers()
	taken := succeedHolder(t, rival, held, cut)
	wantNoGrantFromDeposed(t, holder, "may have been replaced")
	late := deposedClient(t, cutOff.ClientVia(cutOff))
	wantNoGrantFromDeposed(t, late, "of 3 Sentinels")

	g.Heal()
	for i, c := range []*redlock.Client{holder, late} {
		name := fmt.Sprint("healed", i)
		deposedLock(t, c, name)
		if next.Admin.Exists(t.Context(), name).Val() != 1 {
			t.Error("the former primary granted a lock after the partition")
		}
		wantHeldByRival(t, c)
	}
	testbed.Check(t, taken.Unlock(t.Context()))
}

func TestAPrimaryWhoseAddressMovedStopsBeforeItsSuccessorVotes(t *testing.T) {
	t.Parallel()
	a := newMovingAddress(t)
	rdb := a.client()
	holder := deposedClient(t, rdb)
	held := deposedLock(t, holder, "x")
	openSpareConnections(t, rdb)

	a.move()
	taken := succeedHolder(t, deposedClient(t, a.client()), held, time.Now())
	deposedLock(t, holder, "moved")
	if a.replica.Admin.Exists(t.Context(), "moved").Val() != 1 {
		t.Error("the former primary granted a lock")
	}
	wantHeldByRival(t, holder)
	testbed.Check(t, taken.Unlock(t.Context()))
}

func TestARouteThatWasConfirmedBeforeItsAddressMovedIsCheckedAgain(t *testing.T) {
	t.Parallel()
	a := newMovingAddress(t)
	rdb := a.client()
	held := deposedLock(t, deposedClient(t, rdb), "x")
	openSpareConnections(t, rdb)

	// By then the primary has missed its replica, and a new connection has confirmed the route.
	a.moveAfter(deposedHandover + time.Second)
	succeedHolder(t, deposedClient(t, a.client()), held, time.Now())
}

func TestAMissingReplicaAloneStopsNothing(t *testing.T) {
	t.Parallel()
	deployments := map[string]func(*testing.T) (connect func() *redis.Client, stopped []*testbed.Process){
		"address": func(t *testing.T) (func() *redis.Client, []*testbed.Process) {
			a := newMovingAddress(t)
			return a.client, []*testbed.Process{a.replica.Process}
		},
		"group": func(t *testing.T) (func() *redis.Client, []*testbed.Process) {
			g := testbed.StartGroup(t)
			g.StopFailovers()
			return g.Machines[1].Client, []*testbed.Process{g.Machines[2].Server}
		},
		"group, with its Sentinel": func(t *testing.T) (func() *redis.Client, []*testbed.Process) {
			g := testbed.StartGroup(t)
			g.StopFailovers()
			// A client keeps asking the Sentinel that answered first, here the one that stops.
			g.Machines[1].Prefer(g.Machines[2])
			return g.Machines[1].Client, []*testbed.Process{g.Machines[2].Server, g.Machines[2].Sentinel}
		},
	}
	for name, deploy := range deployments {
		for fault, stop := range map[string]func(*testbed.Process){"killed": (*testbed.Process).Kill, "frozen": (*testbed.Process).Freeze} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				connect, stopped := deploy(t)
				rdb := connect()
				openSpareConnections(t, rdb) // go-redis dials slowly while its Sentinel is silent
				running := deposedClient(t, rdb)
				held := deposedLock(t, running, "x")
				time.Sleep(deposedHandover + 2*time.Second) // the client has been running for a while
				for _, p := range stopped {
					stop(p)
				}
				for end := time.Now().Add(deposedHandover + deposedWindow); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
					testbed.Check(t, testbed.Take(t, running, "y").Unlock(t.Context()))
				}
				if len(stopped) == 1 {
					testbed.Check(t, tryUntilAnswered(t, deposedClient(t, connect()), "y"))
				} else {
					deposedLock(t, deposedClient(t, connect()), "y") // go-redis first waits for every Sentinel
				}
				testbed.Check(t, held.Unlock(t.Context()))
			})
		}
	}
}

func TestAFailoverCostsTheWindowAndTheHandover(t *testing.T) {
	t.Parallel()
	for name, failOver := range map[string]func(*testbed.Group) *testbed.Machine{
		"planned": (*testbed.Group).Failover,
		"crash": func(g *testbed.Group) *testbed.Machine {
			g.Machines[0].Server.Kill()
			return g.AwaitSuccessor(g.Machines[0])
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := testbed.StartGroup(t)
			held := deposedLock(t, deposedClient(t, g.Machines[1].Client()), "x")
			rival := deposedClient(t, g.Machines[2].Client())
			testbed.Check(t, deposedLock(t, rival, "y").Unlock(t.Context()))

			before := time.Now()
			next := failOver(g)
			g.StopFailovers()
			// The clients find the promotion by themselves, without a call from the rival.
			testbed.Eventually(t, "the promotion is discovered", func() bool {
				return next.Admin.HGet(t.Context(), markerKey, "loss").Val() == string(wire.Promoted)
			})
			discovered := next.Admin.HGet(t.Context(), markerKey, "discovered").Val()
			// A busy machine can delay a grant, but it cannot lengthen the wait that the node states.
			err := tryUntilAnswered(t, deposedClient(t, next.Admin), "free")
			if out, ok := errors.AsType[*wire.SittingOutError](err); !ok || out.Left > deposedWindow+deposedHandover {
				t.Errorf("got %v from the promoted replica", err)
			}
			succeedHolder(t, rival, held, before)
			if next.Admin.HGet(t.Context(), markerKey, "discovered").Val() != discovered {
				t.Error("the wait began a second time")
			}
		})
	}
}

func TestAPromotedReplicaConfirmsNoRenewalEarly(t *testing.T) {
	t.Parallel()
	a := newMovingAddress(t)
	held, err := deposedClient(t, a.client(), redlock.WithRestartWindow(20*time.Second)).TryLock(t.Context(), "x", redlock.WithTTL(time.Minute))
	testbed.Check(t, err)
	a.move()
	promoted := time.Now()
	a.primary.Process.Kill()

	testbed.Eventually(t, "the lock is extended", func() bool {
		time.Sleep(100 * time.Millisecond)
		return held.Extend(t.Context(), time.Minute) == nil
	})
	// The former primary could have granted until the handover, by votes that count for 3 s.
	if took := time.Since(promoted); took < deposedHandover+3*time.Second {
		t.Errorf("confirmed %v after the promotion", took)
	}
}

func TestCountsFallOnlyWhileTheRouteIsConfirmed(t *testing.T) {
	t.Parallel()
	g := testbed.StartGroup(t)
	g.StopFailovers()
	m := g.Machines[0]
	c := deposedClient(t, m.Client())
	deposedLock(t, c, "x")
	counts := func() string {
		return countedInMarker(t, m.Admin, "replicas") + " and " + countedInMarker(t, m.Admin, "sentinels")
	}
	const longAgo = " 1"
	testbed.Eventually(t, "all are counted", func() bool { return counts() == "2 and 3" })

	for _, fall := range []struct{ replicas, sentinels, want string }{{"4", "5", "3 and 4"}, {"3", "4", "2 and 3"}} {
		testbed.Check(t, m.Admin.HSet(t.Context(), markerKey, "replicas", fall.replicas+longAgo, "sentinels", fall.sentinels+longAgo).Err())
		testbed.Eventually(t, "one that left long ago is forgotten", func() bool { return counts() == fall.want })
	}

	for _, other := range g.Machines[1:] {
		other.Server.Kill()
		other.Sentinel.Kill()
	}
	time.Sleep(deposedHandover + 2*time.Second)
	testbed.Check(t, m.Admin.HSet(t.Context(), markerKey, "replicas", "2"+longAgo, "sentinels", "3"+longAgo).Err())
	for range 10 {
		wantNoGrantFromDeposed(t, c, "of 3 Sentinels")
		time.Sleep(deposedWindow / 10)
	}
	if got := counts(); got != "2 and 3" {
		t.Errorf("a primary on its own counts %s replicas and Sentinels", got)
	}
}

func TestARefusedHelloChannelIsNamed(t *testing.T) {
	t.Parallel()
	g := testbed.StartGroup(t)
	g.StopFailovers()
	primary := g.Machines[0]
	testbed.Check(t, primary.Admin.Do(t.Context(), "acl", "setuser", testbed.User, "resetchannels", "&"+wire.SidePrefix+"*").Err())
	c := deposedClient(t, primary.Client())
	testbed.Check(t, deposedLock(t, c, "x").Unlock(t.Context()))

	g.Machines[2].Server.Kill()
	testbed.Eventually(t, "the replica is missed", func() bool {
		return strings.Contains(primary.Admin.Info(t.Context(), "replication").Val(), "connected_slaves:1")
	})
	time.Sleep(20 * time.Millisecond) // until the next examination is due
	const rule = "&__sentinel__:hello"
	wantNoGrantFromDeposed(t, c, rule)
	wantNoGrantFromDeposed(t, deposedClient(t, primary.Client()), rule)

	// Following the advice is enough, with no restart of the client.
	testbed.Check(t, primary.Admin.Do(t.Context(), "acl", "setuser", testbed.User, rule).Err())
	deposedLock(t, c, "x")
}
