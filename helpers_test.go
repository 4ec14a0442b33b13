package redlock_test

import (
	"context"
	"crypto/sha1"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/option"
	"github.com/redlock/redlock/internal/testbed"
)

// Short names for what nearly every test here uses.
var (
	borrow   = testbed.Borrow[*redis.Client]
	take     = testbed.Take
	together = testbed.Together

	cut   = (*testbed.Node).Cut
	stall = (*testbed.Node).Stall
	heal  = (*testbed.Node).Heal
)

func TestMain(m *testing.M) {
	// Tests on real servers mostly wait for leases to run out.
	_ = flag.Set("test.parallel", "16")
	redis.SetLogger(&logging.VoidLogger{})
	// go-redis notices only after a second that a client which could not dial has been closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// connect returns a client with connections of its own, as another process has.
func connect(tb testing.TB, cl *testbed.Cluster, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	return connectVia(tb, cl, cl.Clients(), opts...)
}

// connectVia is connect over the given connections to the cluster's nodes.
func connectVia(tb testing.TB, cl *testbed.Cluster, nodes []*redis.Client, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	if cl.Real() {
		opts = withBusyTimeout(opts)
	}
	return borrow(tb, nodes, opts...)
}

// open returns a client for the given URLs.
func open(tb testing.TB, urls []string, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	return testbed.Open(tb, urls, withBusyTimeout(opts)...)
}

// withBusyTimeout lengthens the node timeout, unless opts set it, since a busy machine can
// hold a healthy node up for a second.
func withBusyTimeout(opts []redlock.Option) []redlock.Option {
	return append([]redlock.Option{redlock.WithNodeTimeout(4 * time.Second)}, opts...)
}

// ready is connect, after a first call has founded the set and reached every node.
func ready(tb testing.TB, cl *testbed.Cluster, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	c := connect(tb, cl, opts...)
	warm(tb, cl, c)
	return c
}

func warm(tb testing.TB, cl *testbed.Cluster, c *redlock.Client) {
	tb.Helper()
	name := freshName()
	l := await(tb, c, name)
	awaitTaken(tb, cl.Nodes, name)
	unlock(tb, l)
	awaitFree(tb, cl.Nodes, name)
}

// withWallClock sets the clock that tokens and tickets come from.
func withWallClock(now func() time.Time) redlock.Option {
	return func(o *option.Client[redlock.Event]) { o.Wall = now }
}

// everywhere is take, and then waits for the slower nodes too.
func everywhere(tb testing.TB, cl *testbed.Cluster, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lock {
	tb.Helper()
	l := take(tb, c, name, opts...)
	awaitTaken(tb, cl.Nodes, name)
	return l
}

// await is a Lock that must succeed.
func await(tb testing.TB, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lock {
	tb.Helper()
	return testbed.Await(tb, c, name, patience, opts...)
}

// patience is how long a test waits for what should happen much sooner.
const patience = 20 * time.Second

func unlock(tb testing.TB, l *redlock.Lock) {
	tb.Helper()
	testbed.Check(tb, l.Unlock(tb.Context()))
}

var reasons = []error{
	redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed, redlock.ErrDuplicate,
	redlock.ErrInvalid, context.Canceled, context.DeadlineExceeded,
}

// wantErr checks that err is one line, and matches the wanted reasons and no other.
func wantErr(tb testing.TB, err error, want ...error) {
	tb.Helper()
	for _, reason := range reasons {
		if errors.Is(err, reason) != slices.Contains(want, reason) {
			tb.Fatalf("got %v, want %v", err, want)
		}
	}
	if strings.ContainsAny(err.Error(), "\r\n") {
		tb.Fatalf("%q is not one line", err)
	}
}

func wantText(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			tb.Fatalf("got %v, want it to say %q", err, part)
		}
	}
}

// refused checks that TryLock fails for the given reason.
func refused(tb testing.TB, c *redlock.Client, name string, want error, opts ...redlock.LockOption) {
	tb.Helper()
	_ = refusal(tb, c, name, want, opts...)
}

// refusal is refused, and returns the error.
func refusal(tb testing.TB, c *redlock.Client, name string, want error, opts ...redlock.LockOption) error {
	tb.Helper()
	_, err := c.TryLock(tb.Context(), name, opts...)
	wantErr(tb, err, want)
	return err
}

func stillHeld(tb testing.TB, l *redlock.Lock) {
	tb.Helper()
	testbed.Check(tb, context.Cause(l.Context()))
}

// awaitEnd waits for the lock's context to end, and returns the cause.
func awaitEnd(tb testing.TB, l *redlock.Lock) error {
	tb.Helper()
	receive(tb, l.Context().Done())
	return context.Cause(l.Context())
}

func receive[T any](tb testing.TB, c <-chan T) T {
	tb.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		tb.Fatal("timed out")
		panic("unreachable")
	}
}

// within checks that no more than limit has passed since start. Only virtual time
// can be held to that; on a real and busy machine the other checks must do.
func within(tb testing.TB, cl *testbed.Cluster, start time.Time, limit time.Duration) {
	tb.Helper()
	if took := time.Since(start); took > limit && !cl.Real() {
		tb.Fatalf("took %v, want at most %v", took, limit)
	}
}

func count(tb testing.TB, nodes []*testbed.Node, key string) (n int) {
	tb.Helper()
	for _, node := range nodes {
		exists, err := node.Admin.Exists(tb.Context(), key).Result()
		testbed.Check(tb, err)
		n += int(exists)
	}
	return n
}

func awaitTaken(tb testing.TB, nodes []*testbed.Node, key string) {
	tb.Helper()
	testbed.Eventually(tb, key+" is on every node", func() bool { return count(tb, nodes, key) == len(nodes) })
}

// awaitFree waits for a key to be deleted, which is long before it would expire.
func awaitFree(tb testing.TB, nodes []*testbed.Node, key string) {
	tb.Helper()
	start := time.Now()
	testbed.Eventually(tb, key+" is gone", func() bool { return count(tb, nodes, key) == 0 })
	if took := time.Since(start); took > 7*time.Second {
		tb.Fatalf("%s stayed for %v", key, took)
	}
}

const markerKey = "__redlock__:node"

// awaitClean waits until the nodes have no key but their marker.
func awaitClean(tb testing.TB, cl *testbed.Cluster) {
	tb.Helper()
	start := time.Now()
	for _, node := range cl.Nodes {
		testbed.Eventually(tb, "only the marker is left", func() bool {
			return slices.Equal(node.Admin.Keys(tb.Context(), "*").Val(), []string{markerKey})
		})
	}
	within(tb, cl, start, 50*time.Millisecond)
}

// squat puts a foreign lock on some nodes.
func squat(tb testing.TB, nodes []*testbed.Node, key string) {
	tb.Helper()
	for _, node := range nodes {
		testbed.Check(tb, node.Admin.Set(tb.Context(), key, "foreign", time.Minute).Err())
	}
}

// erase removes a key for good: its witness too, or the node would restore it.
func erase(tb testing.TB, nodes []*testbed.Node, key string) {
	tb.Helper()
	for _, node := range nodes {
		bucket := fmt.Sprintf("w%x", sha1.Sum([]byte(key)))[:5]
		const both = `redis.call("DEL", KEYS[1]) return redis.call("HDEL", KEYS[2], ARGV[1])`
		testbed.Check(tb, node.Admin.Eval(tb.Context(), both, []string{key, markerKey}, bucket).Err())
	}
}

func each[T any](items []T, do func(T)) {
	for _, item := range items {
		do(item)
	}
}

// background runs fn, and returns the channel that its result comes on.
func background[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}

// gauge tracks how many are inside a section, and the most there ever were.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(delta int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += delta
	g.most = max(g.most, g.now)
}

func (g *gauge) peak() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.most
}

func (g *gauge) stay(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

// events records what an observer is told.
type events struct {
	mu  sync.Mutex
	all []redlock.Event
}

func (e *events) observer() redlock.Option {
	return redlock.WithObserver(func(_ context.Context, event redlock.Event) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.all = append(e.all, event)
	})
}

func (e *events) of(kind redlock.EventKind) []redlock.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.all), func(event redlock.Event) bool { return event.Kind != kind })
}

// await waits for the nth event of a kind, and returns it.
func (e *events) await(tb testing.TB, kind redlock.EventKind, n int) redlock.Event {
	tb.Helper()
	testbed.Eventually(tb, "the observer is told "+kind.String(), func() bool { return len(e.of(kind)) >= n })
	return e.of(kind)[n-1]
}

func nothing(context.Context) error { return nil }
