package testbed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// GroupName is the name under which a group's Sentinels monitor their primary.
	GroupName = "main"
	// downAfter is how long a group's Sentinels wait for a silent server.
	downAfter = time.Second
)

// Group is a Sentinel group on three machines, each with a server and a Sentinel.
// Machine 0 starts with the primary. All of it is closed at cleanup.
//
// Every process announces the address of a proxy, which puts each connection on the
// link from its sender's machine. All senders have the same loopback address, so they
// name their machine in their password, which the default user accepts like any other.
type Group struct {
	Machines []*Machine
	tb       testing.TB
}

// Machine is one host of a group. Its processes can be killed, frozen and restarted.
// A restarted server has its first role again, until the Sentinels correct that.
type Machine struct {
	Server, Sentinel *Process
	// Admin has every permission on the server, and goes around the links.
	Admin *redis.Client

	group         *Group
	password      string
	sentinelAdmin *redis.SentinelClient
	// serverAddr and sentinelAddr are what the processes announce.
	serverAddr, sentinelAddr string
	// links lead from this machine to each announced address.
	links map[string]*Link
}

// StartGroup starts a group and waits until it could fail over, or skips the test.
// [User] may do what redlock needs, which includes hearing the Sentinels.
func StartGroup(tb testing.TB) *Group {
	tb.Helper()
	NeedServer(tb)
	g := &Group{tb: tb}
	for i := range 3 {
		g.Machines = append(g.Machines, &Machine{group: g, password: fmt.Sprint("machine-", i), links: map[string]*Link{}})
	}
	// The proxies accept only once the links are complete. Until then connections wait.
	listeners := map[string]net.Listener{}
	listen := func() string {
		listener, err := listenLoopback()
		Check(tb, err)
		tb.Cleanup(func() { _ = listener.Close() })
		listeners[listener.Addr().String()] = listener
		return listener.Addr().String()
	}
	for _, m := range g.Machines {
		m.serverAddr, m.sentinelAddr = listen(), listen()
		m.startServer()
		g.link(m.serverAddr, m.Server)
	}
	for _, m := range g.Machines {
		m.startSentinel()
		g.link(m.sentinelAddr, m.Sentinel)
	}
	for addr, listener := range listeners {
		go g.proxy(addr, listener)
	}
	g.Settle()
	return g
}

// Port returns the port of a host:port address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func (m *Machine) startServer() {
	args := append(userArgs(), "&__sentinel__:hello", "--masteruser", "default", "--masterauth", m.password,
		"--replica-announce-ip", "127.0.0.1", "--replica-announce-port", Port(m.serverAddr), "--repl-diskless-sync-delay", "0")
	if first := m.group.Machines[0]; m != first {
		args = append(args, "--replicaof", "127.0.0.1", Port(first.serverAddr))
	}
	m.Server = StartProcess(m.group.tb, args...)
	m.Admin = redis.NewClient(&redis.Options{Addr: m.Server.Addr})
	m.group.tb.Cleanup(func() { _ = m.Admin.Close() })
}

func (m *Machine) startSentinel() {
	tb, machines := m.group.tb, m.group.Machines
	config := fmt.Sprintf(`sentinel monitor %[1]s 127.0.0.1 %[2]s 2
sentinel down-after-milliseconds %[1]s %[3]d
sentinel failover-timeout %[1]s 2000
sentinel auth-user %[1]s default
sentinel auth-pass %[1]s %[4]s
sentinel sentinel-user default
sentinel sentinel-pass %[4]s
sentinel announce-ip 127.0.0.1
sentinel announce-port %[5]s
`, GroupName, Port(machines[0].serverAddr), downAfter.Milliseconds(), m.password, Port(m.sentinelAddr))
	// A Sentinel that misses a replica at its start looks again only after 10 s.
	text := []byte(config)
	for _, replica := range machines[1:] {
		text = fmt.Appendf(text, "sentinel known-replica %s 127.0.0.1 %s\n", GroupName, Port(replica.serverAddr))
	}
	file := filepath.Join(tb.TempDir(), "sentinel.conf")
	Check(tb, os.WriteFile(file, text, 0o600))
	m.Sentinel = StartSentinel(tb, file)
	m.sentinelAdmin = redis.NewSentinelClient(&redis.Options{Addr: m.Sentinel.Addr, MaxRetries: -1, ReadTimeout: downAfter / 2})
	tb.Cleanup(func() { _ = m.sentinelAdmin.Close() })
}

// link gives every machine a link to the process that announces addr.
func (g *Group) link(addr string, to *Process) {
	for _, m := range g.Machines {
		m.links[addr] = NewLink(to.Dial)
		g.tb.Cleanup(m.links[addr].Close)
	}
}

// proxy serves an announced address until its listener is closed.
func (g *Group) proxy(addr string, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if from, rest := g.sender(conn); from == nil || from.links[addr].serve(rest) != nil {
				_ = conn.Close()
			}
		}()
	}
}

// sender reads up to the password that names a connection's machine, and returns the
// connection with that put back.
func (g *Group) sender(conn net.Conn) (*Machine, net.Conn) {
	var read []byte
	for buffer := make([]byte, 4096); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			return nil, nil
		}
		read = append(read, buffer[:n]...)
		for _, m := range g.Machines {
			if bytes.Contains(read, []byte(m.password)) {
				return m, replayConn{conn, io.MultiReader(bytes.NewReader(read), conn)}
			}
		}
		// A replica authenticates only once its PING has been answered.
		if bytes.HasSuffix(read, []byte("PING\r\n")) {
			read = nil
			_, _ = io.WriteString(conn, "+PONG\r\n") // a failure shows at the next read
		}
	}
}

// A replayConn reads from a reader that first returns what a proxy has read ahead.
type replayConn struct {
	net.Conn
	reader io.Reader
}

func (c replayConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

// Client returns a failover client that runs on the machine, and soon gives up on a
// silent Sentinel. It is closed at cleanup.
func (m *Machine) Client() *redis.Client { return m.ClientVia(m.group.Machines...) }

// ClientVia is Client with only the given machines' Sentinels in its list.
func (m *Machine) ClientVia(listed ...*Machine) *redis.Client {
	opt := &redis.FailoverOptions{MasterName: GroupName, Username: User, Password: Password}
	opt.DialTimeout, opt.ReadTimeout, opt.MaxRetries = time.Second, time.Second, -1
	opt.Dialer = func(_ context.Context, _, addr string) (net.Conn, error) {
		if link := m.links[addr]; link != nil {
			return link.Dial()
		}
		return nil, fmt.Errorf("%s is no address of the group", addr)
	}
	for _, other := range listed {
		opt.SentinelAddrs = append(opt.SentinelAddrs, other.sentinelAddr)
	}
	rdb := redis.NewFailoverClient(opt)
	m.group.tb.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// URL returns the group's URL for a client on the machine, which may be another process.
func (m *Machine) URL() string {
	var addrs []string
	for _, other := range m.group.Machines {
		addrs = append(addrs, other.sentinelAddr)
	}
	return fmt.Sprintf("redis+sentinel://default:%[1]s@%[2]s?master_name=%[3]s&username=default&password=%[1]s&addr=%[4]s",
		m.password, addrs[0], GroupName, strings.Join(addrs[1:], "&addr="))
}

// Prefer makes the given machine's Sentinel the first to answer this machine's clients.
func (m *Machine) Prefer(nearest *Machine) {
	for _, other := range m.group.Machines {
		if other != nearest {
			m.links[other.sentinelAddr].Delay(20 * time.Millisecond)
		}
	}
}

// Isolate silently holds all traffic between the machine, with its clients, and the
// other machines, until [Group.Heal].
func (m *Machine) Isolate() {
	for _, other := range m.group.Machines {
		if other != m {
			m.links[other.serverAddr].Stall()
			m.links[other.sentinelAddr].Stall()
			other.links[m.serverAddr].Stall()
			other.links[m.sentinelAddr].Stall()
		}
	}
}

// Heal ends every partition.
func (g *Group) Heal() {
	for _, m := range g.Machines {
		for _, link := range m.links {
			link.Heal()
		}
	}
}

// Primary returns the machine that most Sentinels name as the primary's, or nil.
func (g *Group) Primary() *Machine {
	named := make([]string, len(g.Machines))
	var asking sync.WaitGroup
	for i, m := range g.Machines {
		asking.Go(func() {
			addr, _ := m.sentinelAdmin.GetMasterAddrByName(context.Background(), GroupName).Result() // a dead one names nobody
			named[i] = strings.Join(addr, ":")
		})
	}
	asking.Wait()
	for _, m := range g.Machines {
		if others := slices.DeleteFunc(slices.Clone(named), func(addr string) bool { return addr == m.serverAddr }); 2*len(others) < len(named) {
			return m
		}
	}
	return nil
}

// AwaitSuccessor waits until the Sentinels have replaced old's server, and returns the
// machine of the new primary.
func (g *Group) AwaitSuccessor(old *Machine) *Machine {
	g.tb.Helper()
	return g.awaitPrimary("the Sentinels have promoted a replica", func(m *Machine) bool { return m != old })
}

// Failover has the Sentinels replace a healthy primary, and returns the new one's machine.
// It asks until they have, since they never retry a forced failover that aborts.
func (g *Group) Failover() *Machine {
	g.tb.Helper()
	var old *Machine
	return g.awaitPrimary("a forced failover has succeeded", func(m *Machine) bool {
		if old = cmp.Or(old, m); m == old {
			_ = old.sentinelAdmin.Failover(context.Background(), GroupName) // refused while one is in progress
		}
		return m != old
	})
}

// StopFailovers has the Sentinels need more votes than there are, so that they start no
// further failover. They can take a stall of this process, and so of its proxies, for a
// dead primary.
func (g *Group) StopFailovers() {
	g.tb.Helper()
	for _, m := range g.Machines {
		Eventually(g.tb, "a Sentinel takes its quorum", func() bool {
			return m.sentinelAdmin.Set(context.Background(), GroupName, "quorum", fmt.Sprint(len(g.Machines)+1)).Err() == nil
		})
	}
}

// awaitPrimary waits until most Sentinels name a primary that is wanted, and returns its machine.
func (g *Group) awaitPrimary(what string, wanted func(*Machine) bool) (primary *Machine) {
	g.tb.Helper()
	Eventually(g.tb, what, func() bool {
		time.Sleep(20 * time.Millisecond)
		primary = g.Primary()
		return primary != nil && wanted(primary)
	})
	return primary
}

// Settle waits until the group could fail over: the primary has both replicas, and each
// Sentinel knows the others, knows every server's role and is not in TILT mode.
func (g *Group) Settle() {
	g.tb.Helper()
	ctx, others := context.Background(), len(g.Machines)-1
	// A Sentinel that has stood still agrees to no failover for 30 s, unless it is new enough
	// to take a shorter period.
	for _, m := range g.Machines {
		_ = m.sentinelAdmin.Process(ctx, redis.NewCmd(ctx, "sentinel", "debug", "tilt-period", 2000))
		for end := time.Now().Add(time.Minute); m.tilted() && time.Now().Before(end); {
			time.Sleep(100 * time.Millisecond)
		}
	}
	g.awaitPrimary("the group has settled", func(primary *Machine) bool {
		return strings.Count(primary.Admin.Info(ctx, "replication").Val(), "state=online") == others &&
			!slices.ContainsFunc(g.Machines, func(m *Machine) bool { return len(m.sentinelAdmin.Sentinels(ctx, GroupName).Val()) != others })
	})
	// A Sentinel reads a replica's role only every 10 s. While it takes one for a former
	// primary, it demotes that server at once if another Sentinel promotes it.
	Eventually(g.tb, "each Sentinel knows the replicas' roles", func() bool {
		time.Sleep(50 * time.Millisecond)
		return !slices.ContainsFunc(g.Machines, (*Machine).doubtsRoles)
	})
}

func (m *Machine) doubtsRoles() bool {
	replicas, err := m.sentinelAdmin.Replicas(context.Background(), GroupName).Result()
	return err != nil || slices.ContainsFunc(replicas, func(r map[string]string) bool { return r["role-reported"] != "slave" })
}

func (m *Machine) tilted() bool {
	info := redis.NewStringCmd(context.Background(), "info", "sentinel")
	return m.sentinelAdmin.Process(context.Background(), info) == nil && strings.Contains(info.Val(), "sentinel_tilt:1")
}
