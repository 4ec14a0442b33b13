package redlock_test

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/script"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/wire"
)

func diagnose(t *testing.T, c *redlock.Client) redlock.Diagnosis {
	t.Helper()
	d, err := c.Diagnose(t.Context())
	testbed.Check(t, err)
	return d
}

func wantFinding(t *testing.T, h redlock.NodeHealth, kind redlock.FindingKind, fault bool, text string) {
	t.Helper()
	if h.Votes() == fault || !slices.ContainsFunc(h.Findings, func(f redlock.Finding) bool {
		return f.Kind == kind && f.Fault == fault && strings.Contains(f.Problem, text)
	}) {
		t.Errorf("findings are %+v, want %s (fault %v) about %q", h.Findings, kind, fault, text)
	}
}

func TestDiagnoseFindsNewNodesHealthyAndLeavesThemNew(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		d := diagnose(t, connect(t, cl))
		if d.Spare != 1 {
			t.Errorf("want 1 spare: %+v", d)
		}
		for i, h := range d.Nodes {
			if !cl.Real() {
				wantFinding(t, h, redlock.FindingPermission, false, "leaves the script loaded")
			} else if len(h.Findings) > 0 || h.Version == "" || h.Role != "primary" || h.Latency <= 0 {
				t.Errorf("want a healthy primary: %+v", h)
			}
			if keys := cl.Nodes[i].Admin.Keys(t.Context(), "*").Val(); !slices.Equal(keys, []string{"__redlock__:node"}) {
				t.Errorf("keys left: %q", keys)
			}
		}
		ready(t, cl, redlock.WithRestartWindow(time.Minute))
		wantFinding(t, diagnose(t, connect(t, cl)).Nodes[0], redlock.FindingWindow, false, "1m0s")
	})
}

func TestDiagnoseCountsNodesThatAreDownOrSittingOut(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		testbed.Check(t, cl.Nodes[0].Admin.FlushAll(t.Context()).Err())
		cl.Nodes[1].Cut()
		d := diagnose(t, c)
		wantFinding(t, d.Nodes[0], redlock.FindingSittingOut, true, "flushed")
		wantFinding(t, d.Nodes[1], redlock.FindingDown, true, "")
		if left := d.Nodes[0].SittingOut; d.Spare != -1 || left <= 0 || left > 10*time.Second {
			t.Errorf("want -1 spare and up to 10s of sitting out: %+v", d)
		}
	})
}

func TestDiagnoseNamesEachMissingPermission(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1)
	admin := cl.Nodes[0].Admin
	check := func(revoke, rule string, fault bool) {
		testbed.Check(t, admin.ACLSetUser(t.Context(), testbed.User, revoke).Err())
		c := connect(t, cl)
		wantFinding(t, diagnose(t, c).Nodes[0], redlock.FindingPermission, fault, "lacks "+rule+",")
		testbed.Check(t, c.Close())
		if keys := admin.Keys(t.Context(), wire.SidePrefix+"wake*").Val(); len(keys) > 0 {
			t.Errorf("without %s, keys are left: %q", rule, keys)
		}
		testbed.Check(t, admin.ACLSetUser(t.Context(), testbed.User, rule).Err())
	}
	for command := range strings.FieldsSeq(script.Commands) {
		check("-"+command, "+"+command, !slices.Contains([]string{"info", "publish", "subscribe", "scan", "getrange"}, command))
	}
	check("resetchannels", "&__redlock__:*", false)
	check("resetkeys", "~__redlock__:*", true)
}

func TestDiagnoseFindsUnfitServers(t *testing.T) {
	t.Parallel()
	host, port, _ := net.SplitHostPort(testbed.StartProcess(t).Addr)
	for _, unfit := range []struct {
		kind  redlock.FindingKind
		fault bool
		text  string
		args  []string
	}{
		{redlock.FindingReplica, true, "replica", []string{"--replicaof", host, port}},
		{redlock.FindingRefusing, true, "OOM", []string{"--maxmemory", "1"}},
		{redlock.FindingEviction, false, "allkeys-lru", []string{"--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"}},
	} {
		cl := testbed.Real(t, 1, unfit.args...)
		wantFinding(t, diagnose(t, connect(t, cl)).Nodes[0], unfit.kind, unfit.fault, unfit.text)
	}
}

func TestDiagnoseAcceptsAVolatileCache(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	if h := diagnose(t, connect(t, cl)).Nodes[0]; len(h.Findings) > 0 {
		t.Errorf("findings are %+v, want none", h.Findings)
	}
}

func TestSetupFaultsEndAWaitAndAreDiagnosed(t *testing.T) {
	t.Parallel()
	for _, fault := range testbed.SetupFaults(t) {
		t.Run(fault.Name, func(t *testing.T) {
			c, err := redlock.Open([]string{fault.URL}, redlock.WithNodeTimeout(5*time.Second))
			testbed.Check(t, err)
			defer func() { _ = c.Close() }()
			if h := diagnose(t, c).Nodes[0]; fault.Finding != "" {
				wantFinding(t, h, redlock.FindingKind(fault.Finding), true, "")
				if fix := h.Findings[0].Fix; !strings.Contains(fix, fault.Fix) && !strings.Contains(fix, "ACL SETUSER") {
					t.Errorf("the advice is %q, want %q in it", fix, fault.Fix)
				}
			}
			_, err = c.Lock(t.Context(), "job", redlock.WithWait(5*time.Second))
			wantErr(t, err, redlock.ErrInvalid)
			wantText(t, err, fault.Fix)
		})
	}
}

func TestAWrongPasswordIsAnOutageForAClientThatHasWorked(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1)
	c, n := ready(t, cl), cl.Nodes[0]
	testbed.Check(t, n.Admin.ACLSetUser(t.Context(), testbed.User, "resetpass", ">other").Err())
	n.Cut()
	n.Heal()
	testbed.Eventually(t, "the password is refused", func() bool {
		return strings.Contains(refusal(t, c, "job", redlock.ErrNoQuorum).Error(), "WRONGPASS")
	})
	testbed.Check(t, n.Admin.ACLSetUser(t.Context(), testbed.User, ">"+testbed.Password).Err())
	await(t, c, "job")
}

func TestDiagnoseExplainsASentinelGroup(t *testing.T) {
	t.Parallel()
	cl := testbed.Real(t, 1, "--repl-diskless-sync-delay", "0")
	primary := cl.Nodes[0]
	if os.Getenv(testbed.TLSEnv) == "1" {
		t.Skip("the replica and the Sentinel speak no TLS")
	}
	host, port, _ := net.SplitHostPort(primary.Addr)
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	testbed.Check(t, os.WriteFile(config, []byte("sentinel monitor main "+host+" "+port+" 1\n"), 0o600))
	group := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "main", SentinelAddrs: []string{testbed.StartSentinel(t, config).Addr},
		Username: testbed.User, Password: testbed.Password,
	})
	t.Cleanup(func() { _ = group.Close() })
	viaSentinel := borrow(t, []*redis.Client{group})
	wantFinding(t, diagnose(t, viaSentinel).Nodes[0], redlock.FindingReplication, false, "no replica to fail over to")

	replica := testbed.StartProcess(t, "--replicaof", host, port)
	testbed.Eventually(t, "the replica is in sync", func() bool {
		return strings.Contains(primary.Admin.Info(t.Context(), "replication").Val(), "state=online")
	})
	wantFinding(t, diagnose(t, viaSentinel).Nodes[0], redlock.FindingPermission, false, "lacks &__sentinel__:hello,")

	replica.Kill()
	var h redlock.NodeHealth
	testbed.Eventually(t, "the replica is missed", func() bool {
		h = diagnose(t, viaSentinel).Nodes[0]
		return !h.Votes()
	})
	wantFinding(t, h, redlock.FindingRoute, true, "Sentinels cannot be heard")
	wantFinding(t, diagnose(t, connect(t, cl)).Nodes[0], redlock.FindingReplication, false, "lacks a replica")
}

func TestDiagnoseGivesOneServerOneVote(t *testing.T) {
	testbed.Each(t, 2, func(t *testing.T, cl *testbed.Cluster) {
		alias := cl.Nodes[0].Options()
		alias.Addr = "127.0.0.9:0"
		d := diagnose(t, connectVia(t, cl, append(cl.Clients(), cl.Client(alias)), redlock.WithRestartWindow(0)))
		i := slices.IndexFunc(d.Nodes, func(h redlock.NodeHealth) bool { return !h.Votes() })
		if d.Spare != 0 || i < 0 {
			t.Fatalf("want no spare: %+v", d)
		}
		wantFinding(t, d.Nodes[i], redlock.FindingDuplicate, true, "same server")
	})
}

func TestDiagnoseMeasuresClockOffset(t *testing.T) {
	t.Parallel()
	cl := testbed.InMemory(t, 1)
	ahead := testbed.NewMemory(func() time.Time { return time.Now().Add(time.Hour) })
	t.Cleanup(ahead.Close)
	link := testbed.NewLink(ahead.Dial)
	t.Cleanup(link.Close)
	cl.Nodes[0].Link = link
	h := diagnose(t, connect(t, cl)).Nodes[0]
	wantFinding(t, h, redlock.FindingClock, false, "clock")
	if h.ClockOffset.Round(time.Minute) != time.Hour {
		t.Errorf("the offset is %v, want 1h", h.ClockOffset)
	}
}
