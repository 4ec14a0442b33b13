package doctor_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestMain(m *testing.M) {
	redis.SetLogger(&logging.VoidLogger{})
	os.Exit(m.Run())
}

// diagnose examines a node with a new client, as the command does, and closes rdb.
func diagnose(t *testing.T, rdb redis.UniversalClient, opts ...redlock.Option) redlock.Diagnosis {
	t.Helper()
	defer func() { _ = rdb.Close() }()
	c, err := redlock.New([]redis.UniversalClient{rdb}, append(opts, redlock.WithNodeTimeout(4*time.Second))...)
	testbed.Check(t, err)
	defer func() { _ = c.Close() }()
	d, err := c.Diagnose(t.Context())
	testbed.Check(t, err)
	return d
}

// has reports whether a node has a finding of the kind with the text in its problem or fix.
func has(h redlock.NodeHealth, kind redlock.FindingKind, text string) bool {
	return slices.ContainsFunc(h.Findings, func(f redlock.Finding) bool {
		return f.Kind == kind && strings.Contains(f.Problem+"\n"+f.Fix, text)
	})
}

func wantWarning(t *testing.T, h redlock.NodeHealth, kind redlock.FindingKind, text string) {
	t.Helper()
	if !h.Votes() || !has(h, kind, text) {
		t.Errorf("want a vote and a warning %s about %q: %+v", kind, text, h)
	}
}

func wantFault(t *testing.T, h redlock.NodeHealth, kind redlock.FindingKind, text string) {
	t.Helper()
	if h.Votes() || h.Findings[0].Kind != kind || !has(h, kind, text) {
		t.Errorf("want the fault %s about %q: %+v", kind, text, h)
	}
}

func wantSpare(t *testing.T, d redlock.Diagnosis, spare int) {
	t.Helper()
	if d.Spare != spare {
		t.Errorf("want %d spare: %+v", spare, d)
	}
}

func TestASentinelGroup(t *testing.T) {
	t.Parallel()
	g := testbed.StartGroup(t)
	g.StopFailovers()
	look := func() redlock.NodeHealth { return diagnose(t, g.Machines[0].Client()).Nodes[0] }
	if h := look(); h.Name != testbed.GroupName || h.Role != "primary" || len(h.Findings) > 0 {
		t.Errorf("want a healthy primary with the group's name: %+v", h)
	}
	g.Machines[2].Server.Kill()
	testbed.Eventually(t, "the replica is missed", func() bool { return has(look(), redlock.FindingReplication, "lacks a replica") })
}

func TestAServerWithoutInfo(t *testing.T) {
	t.Parallel()
	server := testbed.StartProcess(t, "--rename-command", "info", "")
	h := diagnose(t, redis.NewClient(&redis.Options{Addr: server.Addr})).Nodes[0]
	wantWarning(t, h, redlock.FindingPermission, "does not know INFO")
	if len(h.Findings) > 1 || has(h, redlock.FindingPermission, "ACL") {
		t.Errorf("want one warning, and no advice on the ACL: %+v", h.Findings)
	}
}

func TestAServerGivenAsACluster(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{testbed.StartProcess(t).Addr}})
	wantFault(t, diagnose(t, rdb).Nodes[0], redlock.FindingCluster, "not a Cluster")
}

func TestAnUnknownAuthority(t *testing.T) {
	t.Parallel()
	server, _ := testbed.StartTLSProcess(t)
	// The handshake fails before the server can show what it is.
	for _, url := range []string{"rediss+cluster://" + server.Addr, "rediss+sentinel://" + server.Addr + "?master_name=main"} {
		c, err := redlock.Open([]string{url}, redlock.WithNodeTimeout(4*time.Second))
		testbed.Check(t, err)
		d, err := c.Diagnose(t.Context())
		testbed.Check(t, err)
		wantFault(t, d.Nodes[0], redlock.FindingCertificate, "trust the authority")
		testbed.Check(t, c.Close())
	}
}
