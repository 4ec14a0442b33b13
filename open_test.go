package redlock_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestOpenTakesNodesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	a, b, c := miniredis.RunT(t), miniredis.RunT(t), miniredis.RunT(t)
	b.RequireAuth("p@ss/word")
	c.RequireUserAuth("app", "secret")
	typed := a.Addr() + " , REDIS://:p%40ss%2Fword@" + b.Addr() + "/2,\tapp:secret@" + c.Addr() + "/ ,\n"
	take(t, open(t, strings.Split(typed, ",")), "x")
	testbed.Eventually(t, "every node has the key", func() bool { return a.Exists("x") && b.DB(2).Exists("x") && c.Exists("x") })
}

func TestOpenReachesAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "redlock") //nolint:usetesting // a socket's path must be short
	testbed.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	testbed.StartProcess(t, "--unixsocket", socket, "--user", "app", "on", ">secret", "~*", "+@all", "--requirepass", "other")
	unlock(t, await(t, open(t, []string{"unix://app:secret@" + socket + "?db=1"}), "x"))
}

func TestOpenVerifiesTLS(t *testing.T) {
	t.Parallel()
	p, config := testbed.StartTLSProcess(t)
	slow := redlock.WithNodeTimeout(patience)
	err := refusal(t, open(t, []string{"rediss://" + p.Addr}, slow), "x", redlock.ErrInvalid)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); !ok {
		t.Fatalf("got %v, want an unknown authority", err)
	}
	unlock(t, take(t, open(t, []string{"rediss://" + p.Addr + "?skip_verify=true"}, slow), "x"))

	unnamed := &tls.Config{RootCAs: config.RootCAs}
	unlock(t, take(t, open(t, []string{"rediss://" + p.Addr}, slow, redlock.WithTLS(unnamed)), "x"))
	if unnamed.ServerName != "" {
		t.Error("Open changed the caller's configuration")
	}
	other := redlock.WithTLS(&tls.Config{RootCAs: config.RootCAs, ServerName: "other"})
	wantText(t, refusal(t, open(t, []string{"rediss://" + p.Addr}, slow, other), "x", redlock.ErrInvalid), "other")
	_, err = redlock.Open([]string{p.Addr}, other)
	wantErr(t, err, redlock.ErrInvalid)
	wantText(t, err, "rediss://")

	trusting := redis.NewClient(&redis.Options{Addr: p.Addr, TLSConfig: config})
	t.Cleanup(func() { _ = trusting.Close() })
	unlock(t, take(t, borrow(t, []*redis.Client{trusting}, slow), "x"))
}

func TestSentinelGroupsAreNodes(t *testing.T) {
	t.Parallel()
	addrs, _ := startServers(t, 2)
	var config string
	for i, addr := range addrs {
		host, port, _ := net.SplitHostPort(addr)
		config += "sentinel monitor group" + string(rune('0'+i)) + " " + host + " " + port + " 1\n"
	}
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	testbed.Check(t, os.WriteFile(file, []byte(config), 0o600))
	sentinel := testbed.StartSentinel(t, file)

	var nodes []*redis.Client
	for _, group := range []string{"group0", "group1"} {
		rdb := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: group, SentinelAddrs: []string{sentinel.Addr}})
		t.Cleanup(func() { _ = rdb.Close() })
		nodes = append(nodes, rdb)
	}
	await(t, borrow(t, nodes), "x")
	refused(t, open(t, addrs), "x", redlock.ErrHeld)
}

// printer is a logger for go-redis.
type printer struct{}

func (printer) Printf(_ context.Context, format string, args ...any) {
	fmt.Println("go-redis logged:", fmt.Sprintf(format, args...))
}

// silently runs the test in a process of its own, where go-redis's global logger fails it.
func silently(t *testing.T, test func()) {
	const env = "REDLOCK_TEST_SILENTLY"
	testbed.NeedServer(t)
	if os.Getenv(env) != "" {
		redis.SetLogger(printer{})
		test()
		return
	}
	t.Parallel()
	self, err := os.Executable()
	testbed.Check(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), env+"=1")
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "go-redis logged") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func admin(t *testing.T, opt *redis.Options) *redis.Client {
	rdb := redis.NewClient(opt)
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// monitor starts a Sentinel for the master "main", with more lines of configuration.
func monitor(t *testing.T, primary string, lines ...string) *testbed.Process {
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	config := "sentinel monitor main 127.0.0.1 " + testbed.Port(primary) + " 2\n" + strings.Join(lines, "\n") + "\n"
	testbed.Check(t, os.WriteFile(file, []byte(config), 0o600))
	return testbed.StartSentinel(t, file)
}

func groupURL(scheme string, sentinels ...string) string {
	return scheme + strings.Join(append([]string{sentinels[0] + "?master_name=main"}, sentinels[1:]...), "&addr=")
}

func TestOpenReachesACluster(t *testing.T) {
	silently(t, func() {
		shards := testbed.StartShards(t, testbed.WithPartialCoverage())
		url := "Redis+Cluster://" + testbed.User + ":" + testbed.Password + "@" + shards.Addrs()[0] + "/0?addr=" + shards.Addrs()[1]
		var seen events
		c := open(t, []string{url}, seen.observer())
		l := await(t, c, "x")
		borrowed, err := redlock.New([]*redis.ClusterClient{shards.Client()}, redlock.WithNodeTimeout(patience))
		testbed.Check(t, err)
		refused(t, borrowed, "x", redlock.ErrHeld)
		testbed.Check(t, borrowed.Close()) // its dials would be logged
		unlock(t, l)

		shards.Primary(0).Kill()
		if down := seen.await(t, redlock.NodeDown, 1); !strings.HasSuffix(down.Node, "#slot2730") {
			t.Errorf("%s is down, want the first slot", down.Node)
		}
		unlock(t, await(t, c, "y"))
		// The dead primary keeps go-redis asking for the slots, also while a client closes.
		for i := range 50 {
			brief := open(t, []string{url})
			unlock(t, await(t, brief, fmt.Sprint("z", i)))
			testbed.Check(t, brief.Close())
		}

		plain := open(t, []string{"redis+cluster://" + testbed.StartProcess(t).Addr}, redlock.WithNodeTimeout(patience))
		wantText(t, refusal(t, plain, "x", redlock.ErrInvalid), "not a Cluster")
	})
}

func TestOpenReachesAClusterUnderTLS(t *testing.T) {
	t.Parallel()
	bus := testbed.StartProcess(t) // it only finds a free port
	bus.Kill()
	args := []string{"--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1"}
	if admin(t, &redis.Options{Addr: testbed.StartProcess(t).Addr}).ConfigGet(t.Context(), "cluster-port").Val()["cluster-port"] == "" {
		t.Skip("this server cannot choose the port of its Cluster bus")
	}
	p, config := testbed.StartTLSProcess(t, append(args, "--cluster-port", testbed.Port(bus.Addr))...)
	rdb := admin(t, &redis.Options{Addr: p.Addr, TLSConfig: config})
	testbed.Check(t, rdb.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	testbed.Eventually(t, "the Cluster is up", func() bool { return strings.Contains(rdb.ClusterInfo(t.Context()).Val(), "state:ok") })

	url, slow := []string{"rediss+cluster://" + p.Addr}, redlock.WithNodeTimeout(patience)
	wantText(t, refusal(t, open(t, url, slow), "x", redlock.ErrInvalid), "unknown authority")
	unlock(t, await(t, open(t, url, slow, redlock.WithTLS(&tls.Config{RootCAs: config.RootCAs})), "x"))
}

func TestOpenFollowsAFailoverUnderTLS(t *testing.T) {
	silently(t, func() {
		secured := []string{"--tls-replication", "yes", "--requirepass", "server-pw", "--masterauth", "server-pw", "--repl-diskless-sync-delay", "0"}
		primary, config := testbed.StartTLSProcess(t, secured...)
		first := admin(t, &redis.Options{Addr: primary.Addr, TLSConfig: config, Password: "server-pw"})
		pem := first.ConfigGet(t.Context(), "tls-cert-file").Val()["tls-cert-file"]
		replica, _ := testbed.StartTLSProcess(t, append(secured, "--replicaof", "127.0.0.1", testbed.Port(primary.Addr),
			"--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", pem)...)
		testbed.Eventually(t, "the replica is online", func() bool { return strings.Contains(first.Info(t.Context()).Val(), "state=online") })

		var addrs []string
		for range 3 {
			free := testbed.StartProcess(t) // it only finds a free port
			free.Kill()
			addrs = append(addrs, free.Addr)
			monitor(t, primary.Addr, "sentinel auth-pass main server-pw", "sentinel down-after-milliseconds main 1000",
				"sentinel failover-timeout main 2000", "requirepass sentinel-pw", "tls-port "+testbed.Port(free.Addr), "tls-replication yes", "tls-auth-clients no",
				fmt.Sprintf("tls-cert-file %[1]q\ntls-key-file %[1]q\ntls-ca-cert-file %[1]q", pem))
		}
		for _, addr := range addrs {
			sentinel := admin(t, &redis.Options{Addr: addr, TLSConfig: config, Password: "sentinel-pw"})
			testbed.Eventually(t, "the Sentinels know each other", func() bool { return strings.Contains(sentinel.Info(t.Context()).Val(), "slaves=1,sentinels=3") })
		}

		url := []string{groupURL("REDISS+Sentinel://:sentinel-pw@", addrs...) + "&password=server-pw&db=2"}
		wantText(t, refusal(t, open(t, url, redlock.WithNodeTimeout(patience)), "x", redlock.ErrInvalid), "unknown authority")
		c := open(t, url, redlock.WithTLS(&tls.Config{RootCAs: config.RootCAs}), redlock.WithRestartWindow(2*time.Second))
		before := await(t, c, "x")
		unlock(t, before)

		primary.Kill()
		after, err := c.Lock(t.Context(), "x", redlock.WithWait(3*patience))
		testbed.Check(t, err)
		promoted := admin(t, &redis.Options{Addr: replica.Addr, TLSConfig: config, Password: "server-pw", DB: 2})
		if promoted.Exists(t.Context(), "x").Val() != 1 || after.Token() <= before.Token() {
			t.Errorf("the lock is not on the new primary, or its token %d is not above %d", after.Token(), before.Token())
		}
	})
}

func TestOpenIsNotMisledByAStaleOrSilentSentinel(t *testing.T) {
	silently(t, func() {
		former, current := testbed.StartProcess(t), testbed.StartProcess(t)
		stale := monitor(t, former.Addr)
		addrs := []string{stale.Addr}
		var fresh []*testbed.Process
		for range 2 { // they answer after the stale one
			p := monitor(t, current.Addr, "sentinel config-epoch main 1", "sentinel current-epoch 1")
			link := testbed.NewLink(p.Dial)
			t.Cleanup(link.Close)
			link.Delay(20 * time.Millisecond)
			addr, err := link.Listen()
			testbed.Check(t, err)
			addrs, fresh = append(addrs, addr), append(fresh, p)
		}
		lockOnCurrent := func(name string, addrs ...string) {
			t.Helper()
			await(t, open(t, []string{groupURL("redis+sentinel://", addrs...)}), name)
			if admin(t, &redis.Options{Addr: current.Addr}).Exists(t.Context(), name).Val() != 1 {
				t.Fatalf("with %s, the lock is not on the current primary", name)
			}
		}
		lockOnCurrent("one stale", addrs...)
		fresh[0].Freeze()
		lockOnCurrent("one stale and one silent", addrs...)
		lockOnCurrent("one of two silent", addrs[1:]...)
		stale.Kill()
		fresh[1].Kill()
		wantText(t, refusal(t, open(t, []string{groupURL("redis+sentinel://", addrs...)}), "x", redlock.ErrNoQuorum), "sentinel:main")
	})
}

func TestOpenLearnsOfUnlistedSentinels(t *testing.T) {
	t.Parallel()
	server := testbed.StartProcess(t)
	listed := monitor(t, server.Addr)
	monitor(t, server.Addr)
	sentinel := admin(t, &redis.Options{Addr: listed.Addr})
	testbed.Eventually(t, "the Sentinels know each other", func() bool { return strings.Contains(sentinel.Info(t.Context()).Val(), "sentinels=2") })
	c := open(t, []string{groupURL("redis+sentinel://", listed.Addr)})
	unlock(t, await(t, c, "x"))
	listed.Kill()
	testbed.Check(t, admin(t, &redis.Options{Addr: server.Addr}).ClientKillByFilter(t.Context(), "type", "normal").Err())
	unlock(t, await(t, c, "x"))
}

func TestOpenTakesGroupsWithOneMasterName(t *testing.T) {
	t.Parallel()
	addrs, _ := startServers(t, 2)
	await(t, open(t, []string{groupURL("redis+sentinel://", monitor(t, addrs[0]).Addr), groupURL("redis+sentinel://", monitor(t, addrs[1]).Addr)}), "x")
	refused(t, open(t, addrs, redlock.WithNodeTimeout(patience)), "x", redlock.ErrHeld)
}

func TestOpenExplainsAWrongSentinelURL(t *testing.T) {
	t.Parallel()
	// Both take the same password, so one that reached the other would be accepted.
	server := testbed.StartProcess(t, "--requirepass", "hunter2")
	sentinel := monitor(t, server.Addr, "sentinel auth-pass main hunter2", "requirepass hunter2").Addr
	for url, want := range map[string]string{
		":hunter2@" + sentinel + "?password=hunter2&master_name=other":   `no master named "other"`,
		":hunter2@" + server.Addr + "?password=hunter2&master_name=main": "is not a Sentinel",
		sentinel + "?password=hunter2&master_name=main":                  "the Sentinels' credentials",
		":hunter2x@" + sentinel + "?password=hunter2&master_name=main":   "the Sentinels' credentials",
		":hunter2@" + sentinel + "?master_name=main":                     "user and password",
	} {
		err := refusal(t, open(t, []string{"redis+sentinel://" + url}, redlock.WithNodeTimeout(patience)), "x", redlock.ErrInvalid)
		if wantText(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
	}
	await(t, open(t, []string{"redis+sentinel://:hunter2@" + sentinel + "?password=hunter2&master_name=main"}), "x")
}

func TestOpenRefusesBadNodesWithoutShowingPasswords(t *testing.T) {
	t.Parallel()
	const group = "redis+sentinel://127.0.0.1:0?master_name=main"
	for url, want := range map[string]string{
		" ":                                 "no nodes",
		":6379":                             "host is empty",
		"redis://":                          "host is empty",
		"redis://:hunter2@":                 "host is empty",
		"redis://hunter2@127.0.0.1:0":       "needs a password",
		"redis://user:hunter2":              "not a URL",
		"redis://:hunter2%zz@127.0.0.1:0":   "percent-encoded",
		"redis://user:1/hunter2@127.0.0.1":  "percent-encoded",
		"redis://user:1#hunter2@127.0.0.1":  "percent-encoded",
		"redis://user:1?hunter2@127.0.0.1":  "percent-encoded",
		"http://:hunter2@127.0.0.1:0":       "scheme",
		"redis://:hunter2@127.0.0.1:0/zero": "database",
		"redis://127.0.0.1:0?pass=hunter2":  "unexpected option",
		"unix://:hunter2@":                  "socket path",
		"127.0.0.1:0,redis://127.0.0.1:0/1": "same server",

		"unix+cluster://:hunter2@s":                    "scheme",
		"redis+cluster://:hunter2@127.0.0.1:0/1":       "database 0",
		"redis+cluster://:hunter2@127.0.0.1:0?addr=x":  "addr",
		"redis+cluster://127.0.0.1:0?password=hunter2": "only a Sentinel URL",
		"redis+sentinel://:hunter2@127.0.0.1:0":        "master_name",
		group + "&username=app":                        "needs the option password",
		group + "&password=a&hunter2":                  "percent-encoded",
		group + "&password=a#hunter2":                  "percent-encoded",
		group + "&password=a;hunter2":                  "percent-encoded",
		group + "&password=hunter2%zz":                 "percent-encoded",
		group + "&password=hunter2&db=x":               "database",
		group + "&password=hunter2," + group:           "same server",
	} {
		_, err := redlock.Open(strings.Split(url, ","))
		wantErr(t, err, redlock.ErrInvalid)
		if wantText(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
	}
}

func TestEchoedPasswordIsHidden(t *testing.T) {
	t.Parallel()
	p := testbed.StartProcess(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	err := refusal(t, open(t, []string{"redis://:hunter2@" + p.Addr}, redlock.WithNodeTimeout(patience)), "x", redlock.ErrNoQuorum)
	if wantText(t, err, "unknown command"); strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("%v shows the password", err)
	}
}

func TestOwnedClientUsesAReturnedNodeAtOnce(t *testing.T) {
	t.Parallel()
	p := testbed.StartProcess(t)
	c := open(t, []string{p.Addr}, redlock.WithRestartWindow(0), redlock.WithNodeTimeout(patience))
	p.Kill()
	for range 40 { // more failed dials than it takes go-redis to stop trying
		wantText(t, refusal(t, c, "x", redlock.ErrNoQuorum), "connection refused")
	}
	p.Start()
	take(t, c, "x")
}

func TestNewRefusesBadNodesAndOptions(t *testing.T) {
	t.Parallel()
	nodes := testbed.InMemory(t, 2).Clients()
	errOf := func(_ *redlock.Client, err error) error { return err }
	for want, err := range map[string]error{
		"no nodes":           errOf(redlock.New(nodes[:0])),
		"node 2 is nil":      errOf(redlock.New([]*redis.Client{nodes[0], nil})),
		"nodes 1 and 3":      errOf(redlock.New(append(nodes, nodes[0]))),
		"option is nil":      errOf(redlock.New(nodes, nil)),
		"node timeout 0s":    errOf(redlock.New(nodes, redlock.WithNodeTimeout(0))),
		"drift -0.1":         errOf(redlock.New(nodes, redlock.WithDrift(-0.1))),
		"drift NaN":          errOf(redlock.New(nodes, redlock.WithDrift(math.NaN()))),
		"restart window -1s": errOf(redlock.New(nodes, redlock.WithRestartWindow(-time.Second))),
		"restart window 30n": errOf(redlock.New(nodes, redlock.WithRestartWindow(30))),
		"reserved":           errOf(redlock.New(nodes, redlock.WithPrefix("__redlock__:"))),
	} {
		wantText(t, err, want)
		wantErr(t, err, redlock.ErrInvalid)
	}
}
