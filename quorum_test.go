package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestAMinorityCostsNothing(t *testing.T) {
	faults := map[string]func(*testbed.Node){"refusing": cut, "silent": stall}
	testbed.Table(t, 3, faults, func(t *testing.T, cl *testbed.Cluster, fault func(*testbed.Node)) {
		c := ready(t, cl)
		fault(cl.Nodes[0])
		for range 50 {
			start := time.Now()
			l := take(t, c, "x")
			testbed.Check(t, l.Extend(t.Context(), time.Minute))
			refused(t, c, "x", redlock.ErrHeld)
			unlock(t, l)
			within(t, cl, start, 0)
			time.Sleep(30 * time.Millisecond)
		}
		cl.Nodes[0].Heal()
		awaitFree(t, cl.Nodes, "x")
	})
}

func TestSilentNodeIsBoundedWhateverTheClientsOptions(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		nodes := make([]*redis.Client, 3)
		for i, n := range cl.Nodes {
			opt := n.Options()
			opt.ReadTimeout, opt.WriteTimeout, opt.MaxRetries = -2, -2, 100
			nodes[i] = cl.Client(opt)
		}
		c := borrow(t, nodes)
		warm(t, cl, c)
		cl.Nodes[0].Swallow()
		before := runtime.NumGoroutine()
		for range 300 {
			unlock(t, take(t, c, freshName()))
			time.Sleep(100 * time.Millisecond)
		}
		if after, conns := runtime.NumGoroutine(), nodes[0].PoolStats().TotalConns; after > before+10 || conns > 2 {
			t.Fatalf("%d goroutines became %d, with %d connections", before, after, conns)
		}
	})
}

func TestDialerThatBlocksHoldsUpNoCall(t *testing.T) {
	testbed.Virtual(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		// Such is a dialer that leaves the TLS handshake to the first write.
		opt, stuck := cl.Nodes[0].Options(), make(chan struct{})
		defer close(stuck)
		opt.OnConnect = func(context.Context, *redis.Conn) error { <-stuck; return nil }
		c := borrow(t, []*redis.Client{cl.Client(opt)})
		for range 3 {
			start := time.Now()
			wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "no answer")
			within(t, cl, start, time.Second)
		}
		start := time.Now()
		testbed.Check(t, c.Close())
		within(t, cl, start, 3*time.Second)
	})
}

func TestFrozenNodesRunAnOldAcquireAndThenItsRelease(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl, redlock.WithNodeTimeout(2*time.Second))
		freeze, thaw := stall, heal
		if cl.Real() {
			freeze, thaw = func(n *testbed.Node) { n.Process.Freeze() }, func(n *testbed.Node) { n.Process.Thaw() }
		}
		each(cl.Nodes[:2], freeze)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		_, err := c.TryLock(ctx, "x", redlock.WithTTL(time.Hour))
		within(t, cl, start, 100*time.Millisecond)
		wantErr(t, err, context.DeadlineExceeded)

		time.Sleep(2500 * time.Millisecond)
		each(cl.Nodes[:2], thaw)
		start = time.Now()
		unlock(t, await(t, connect(t, cl), "x"))
		awaitFree(t, cl.Nodes, "x")
		within(t, cl, start, 500*time.Millisecond)
	})
}

func TestAcquireThatArrivesAfterItsReleaseIsRefused(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		cl.Nodes[0].Delay(6 * time.Second)
		l := take(t, c, "x", redlock.WithTTL(time.Hour))
		time.Sleep(time.Millisecond)
		cl.Nodes[0].Delay(0)
		unlock(t, l)
		time.Sleep(10 * time.Second)
		if count(t, cl.Nodes, "x") != 0 {
			t.Fatal("the late acquire took the name")
		}
	})
}

func TestLostRepliesChangeNothing(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(20 * time.Millisecond) })
		each(cl.Nodes[:2], (*testbed.Node).DropReply)
		start := time.Now()
		l := everywhere(t, cl, c, "x")
		if valid := l.Until().Sub(start); !cl.Real() && valid != 9898*time.Millisecond {
			t.Fatalf("valid for %v from the first send", valid)
		}

		testbed.Check(t, l.Extend(t.Context(), time.Minute))
		time.Sleep(100 * time.Millisecond)
		each(cl.Nodes[:2], (*testbed.Node).DropReply)
		unlock(t, l)
		awaitFree(t, cl.Nodes, "x")
	})
}

func TestPoolFullOfBrokenConnectionsFailsNoCall(t *testing.T) {
	testbed.Each(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		nodes := cl.Clients()
		c := borrow(t, nodes, redlock.WithNodeTimeout(patience))
		conns := make([]*redis.Conn, 8)
		for i := range conns {
			conns[i] = nodes[0].Conn()
			testbed.Check(t, conns[i].Exists(t.Context(), "x").Err())
		}
		each(conns, func(conn *redis.Conn) { testbed.Check(t, conn.Close()) })
		cl.Nodes[0].Cut()
		cl.Nodes[0].Heal()
		take(t, c, "x")
	})
}

func TestCloseAfterARefusalIsPrompt(t *testing.T) {
	testbed.Virtual(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		everywhere(t, cl, ready(t, cl), "x")
		c := ready(t, cl)
		cl.Nodes[0].Delay(10 * time.Millisecond)
		start := time.Now()
		refused(t, c, "x", redlock.ErrHeld)
		testbed.Check(t, c.Close())
		within(t, cl, start, 10*time.Millisecond)
	})
}

func TestCancellationLeavesNothingBehind(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c, rival := ready(t, cl), ready(t, cl)
		ctx, cancel := context.WithCancel(t.Context())
		l, err := c.Lock(ctx, "x")
		testbed.Check(t, err)
		cancel()
		stillHeld(t, l)
		testbed.Check(t, l.Unlock(ctx))
		unlock(t, take(t, rival, "x"))

		_, err = c.Lock(ctx, "x")
		wantErr(t, err, context.Canceled)

		each(cl.Nodes[1:], stall)
		ctx, cancel = context.WithCancel(t.Context())
		attempt := background(func() error { _, err := c.Lock(ctx, "y", redlock.WithTTL(time.Hour)); return err })
		awaitTaken(t, cl.Nodes[:1], "y")
		cancel()
		wantText(t, receive(t, attempt), "context canceled", cl.Nodes[1].Addr)
		each(cl.Nodes, heal)
		unlock(t, await(t, rival, "y"))
	})
}

func TestVotesAfterTheTTLAreRefusedAndCleanedUp(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl, redlock.WithNodeTimeout(patience))
		each(cl.Nodes, func(n *testbed.Node) { n.Delay(400 * time.Millisecond) })
		// The minimum hold would keep the keys, were they not released.
		err := refusal(t, c, "x", redlock.ErrNoQuorum, redlock.WithTTL(300*time.Millisecond), redlock.WithMinHold(time.Hour))
		wantText(t, err, "too late")
		awaitFree(t, cl.Nodes, "x")
	})
}

func TestLongTTLDoesNotLengthenTheTimeout(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		each(cl.Nodes[:2], stall)
		start := time.Now()
		refused(t, c, "x", redlock.ErrNoQuorum, redlock.WithTTL(10*time.Hour))
		within(t, cl, start, time.Second)
	})
}

func TestForbiddenNameFailsAlone(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 3)
	for _, n := range cl.Nodes {
		testbed.Check(t, n.Admin.Do(t.Context(), "acl", "setuser", testbed.User, "resetkeys", "~ok*", "~__redlock__:*").Err())
	}
	c := connect(t, cl, redlock.WithNodeTimeout(patience))
	together(100, func(i int) {
		if i%10 == 0 {
			wantText(t, refusal(t, c, freshName(), redlock.ErrNoQuorum), "NOPERM")
		} else {
			unlock(t, take(t, c, "ok"+freshName()))
		}
	})
}

func TestNodeErrorsAreNeverHeld(t *testing.T) {
	t.Parallel()
	admin := func(args ...any) func(*testing.T, *testbed.Node) {
		return func(t *testing.T, n *testbed.Node) { testbed.Check(t, n.Admin.Do(t.Context(), args...).Err()) }
	}
	for want, fault := range map[string]func(*testing.T, *testbed.Node){
		"OOM": admin("config", "set", "maxmemory", "1"),
		"WRONGPASS": func(t *testing.T, n *testbed.Node) {
			admin("acl", "setuser", testbed.User, "resetpass", ">another")(t, n)
			admin("client", "kill", "user", testbed.User)(t, n)
		},
		"READONLY": func(t *testing.T, n *testbed.Node) {
			master := testbed.StartProcess(t)
			master.Kill()
			host, port, _ := net.SplitHostPort(master.Addr)
			admin("replicaof", host, port)(t, n)
		},
		"BUSY": func(t *testing.T, n *testbed.Node) {
			admin("config", "set", "lua-time-limit", "10")(t, n)
			spin := `local start = redis.call('TIME')[1] while redis.call('TIME')[1] - start < 20 do end`
			spinning := background(func() error { return n.Admin.WithTimeout(patience).Eval(t.Context(), spin, nil).Err() })
			testbed.Eventually(t, "the node is busy", func() bool { return n.Admin.Exists(t.Context(), "x").Err() != nil })
			t.Cleanup(func() {
				n.Process.Kill()
				_ = receive(t, spinning)
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cl := testbed.Real(t, 1)
			c := ready(t, cl, redlock.WithNodeTimeout(patience))
			fault(t, cl.Nodes[0])
			err := refusal(t, c, "x", redlock.ErrNoQuorum)
			if wantText(t, err, cl.Nodes[0].Addr, want); strings.Contains(err.Error(), testbed.Password) {
				t.Fatalf("%v shows the password", err)
			}
		})
	}

	t.Run("LOADING", func(t *testing.T) {
		t.Parallel()
		cl := testbed.Real(t, 1, "--rdbcompression", "no", "--key-load-delay", "100000")
		c, n := ready(t, cl, redlock.WithNodeTimeout(patience)), cl.Nodes[0]
		// While it loads, a server answers after every 2 MB.
		for range 60 {
			admin("set", freshName(), strings.Repeat("x", 400<<10))(t, n)
		}
		admin("save")(t, n)
		n.Process.Kill()
		n.Process.Launch()
		testbed.Eventually(t, "the node is loading", func() bool {
			return strings.Contains(refusal(t, c, "x", redlock.ErrNoQuorum).Error(), "LOADING")
		})
	})
}

func TestFullNodeStillRenewsAndReleases(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1)
	l := take(t, ready(t, cl), "x")
	testbed.Check(t, cl.Nodes[0].Admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	testbed.Check(t, l.Extend(t.Context(), time.Minute))
	unlock(t, l)
	awaitFree(t, cl.Nodes, "x")
}

func TestQuorumIsOfTheConfiguredNodes(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		each(cl.Nodes[3:], cut)
		squat(t, cl.Nodes[:1], "x")
		c := connect(t, cl)
		refused(t, c, "x", redlock.ErrHeld)
		awaitFree(t, cl.Nodes[1:], "x")
		unlock(t, take(t, c, "y"))

		// Half of an even number is no majority.
		refused(t, connectVia(t, cl, cl.Clients()[1:], redlock.WithRestartWindow(0)), "z", redlock.ErrNoQuorum)
	})
}

func TestHeldAndNoQuorumAreNeverConfused(t *testing.T) {
	testbed.Each(t, 5, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		everywhere(t, cl, ready(t, cl), "x", redlock.WithTTL(time.Minute))
		each(cl.Nodes[:2], cut)
		refused(t, c, "x", redlock.ErrHeld)

		cl.Nodes[2].Stall()
		for _, name := range []string{"x", "free"} {
			err := refusal(t, c, name, redlock.ErrNoQuorum)
			wantText(t, err, name, cl.Nodes[0].Addr, "refused", cl.Nodes[2].Addr, "no answer")
			all, _ := errors.AsType[*redlock.Error](err)
			first, _ := errors.AsType[*redlock.NodeError](err)
			if all.Name != name || len(all.Nodes()) != 3 || first.Addr != cl.Nodes[0].Addr {
				t.Fatalf("%#v does not carry its name and its nodes", all)
			}
		}
	})
}

func TestReleaseThatNodesRefuseIsRetried(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 3)
	l := everywhere(t, cl, ready(t, cl), "x", redlock.WithTTL(time.Hour))
	turn := waiter(t, ready(t, cl))
	awaitQueue(t, cl.Nodes, 1)
	refuse := func(replicas string) {
		for _, n := range cl.Nodes[:2] {
			testbed.Check(t, n.Admin.ConfigSet(t.Context(), "min-replicas-to-write", replicas).Err())
		}
	}
	refuse("1")
	_ = l.Unlock(t.Context()) // Redis 6.2 lets scripts write regardless
	time.Sleep(time.Second)
	refuse("0")
	receive(t, turn)
}

func TestReleaseThatFailsInsideTheScriptIsRetried(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1)
	admin := cl.Nodes[0].Admin
	l := take(t, ready(t, cl), "x", redlock.WithTTL(time.Hour), redlock.WithMinHold(3*time.Second))
	testbed.Check(t, admin.ACLSetUser(t.Context(), testbed.User, "-del").Err())
	err := l.Unlock(t.Context())
	wantErr(t, err, redlock.ErrNoQuorum)
	if _, ok := errors.AsType[redis.Error](err); !ok {
		t.Fatalf("%v is not a redis.Error", err)
	}
	testbed.Check(t, admin.ACLSetUser(t.Context(), testbed.User, "+del").Err())
	awaitFree(t, cl.Nodes, "x")
}

func TestDataKeyOnOneNodeDoesNotEndAWaitThroughAnOutage(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		testbed.Check(t, cl.Nodes[0].Admin.Set(t.Context(), "x", "data", 0).Err())
		cl.Nodes[1].Cut()
		time.AfterFunc(1500*time.Millisecond, cl.Nodes[1].Heal)
		await(t, c, "x")
	})
}

// argumentHook keeps each script call's arguments, and moves one key.
type argumentHook struct {
	testbed.ScriptCounter
	mu   sync.Mutex
	kept map[string][]any // by how they printed at the time
}

func (h *argumentHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			args := cmd.(*redis.Cmd).Args()
			if i := slices.Index(args, any("x")); i >= 0 {
				args[i] = "tenant:x"
			}
			h.mu.Lock()
			h.kept[fmt.Sprint(args...)] = args
			h.mu.Unlock()
		}
		return next(ctx, cmd)
	}
}

func TestHooksGetPlainArgumentsThatStayValid(t *testing.T) {
	testbed.Each(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		hook, nodes := &argumentHook{kept: map[string][]any{}}, cl.Clients()
		nodes[0].AddHook(hook)
		c := borrow(t, nodes, redlock.WithNodeTimeout(patience))
		l := take(t, c, "x")
		awaitTaken(t, cl.Nodes, "tenant:x")
		unlock(t, l)
		unlock(t, take(t, c, "y"))
		testbed.Check(t, c.Close())
		awaitClean(t, cl)
		for printed, args := range hook.kept {
			if fmt.Sprint(args...) != printed {
				t.Fatal("a call's arguments changed after it")
			}
		}
	})
}

func TestCommandIsNotSentAgainByABorrowedClient(t *testing.T) {
	testbed.Each(t, 1, func(t *testing.T, cl *testbed.Cluster) {
		nodes := cl.Clients()
		c := borrow(t, nodes, redlock.WithNodeTimeout(patience))
		l := take(t, c, "x")
		time.Sleep(50 * time.Millisecond) // for the subscription's reply
		// Sent again unseen, the release would find nothing and report a loss.
		cl.Nodes[0].DropReply()
		unlock(t, l)
		if retries := nodes[0].Options().MaxRetries; retries != 3 {
			t.Fatalf("the borrowed client now has %d retries", retries)
		}
	})
}
