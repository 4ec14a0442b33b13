package cases_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/wire"
)

const (
	cacheLimit = "4mb"
)

// A cache is one real server whose memory a test controls.
type cache struct {
	t      *testing.T
	server *testbed.Process
	admin  *redis.Client
	writes int
}

func startCache(t *testing.T, limit, policy string, args ...string) *cache {
	t.Helper()
	server := testbed.StartProcess(t, append(args, "--maxmemory", limit, "--maxmemory-policy", policy)...)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = admin.Close() })
	return &cache{t: t, server: server, admin: admin}
}

func (c *cache) client(opts ...redlock.Option) *redlock.Client {
	c.t.Helper()
	opts = append(opts, redlock.WithNodeTimeout(2*time.Second))
	return testbed.Open(c.t, []string{"redis://" + c.server.Addr}, opts...)
}

func (c *cache) set(name, value string) {
	c.t.Helper()
	testbed.Check(c.t, c.admin.ConfigSet(c.t.Context(), name, value).Err())
}

// squeeze makes the server evict, at once, every key that the policy allows.
func (c *cache) squeeze(policy string) {
	c.t.Helper()
	c.set("maxmemory-policy", policy)
	c.set("maxmemory", "1")
	// Eviction is spread over commands, and a write is refused only once it is done.
	for c.admin.Set(c.t.Context(), "cached", "", time.Hour).Err() == nil {
		time.Sleep(time.Millisecond)
	}
	c.set("maxmemory", "0")
}

// fill writes as a cache's users do, until all the library's keys but the marker are evicted.
func (c *cache) fill() {
	c.t.Helper()
	ctx, value := c.t.Context(), strings.Repeat("x", 8<<10)
	for range 2000 {
		pipe := c.admin.Pipeline()
		for range 20 {
			c.writes++
			pipe.Set(ctx, fmt.Sprint("cached:", c.writes), value, time.Hour)
		}
		keys := pipe.Keys(ctx, "*")
		_, err := pipe.Exec(ctx)
		testbed.Check(c.t, err)
		if !slices.ContainsFunc(keys.Val(), func(key string) bool { return key != markerKey && !strings.HasPrefix(key, "cached:") }) {
			return
		}
	}
	c.t.Fatal("the cache never evicted the library's keys")
}

// markerNumber reads an absent field as 0.
func (c *cache) markerNumber(field string) int {
	n, _ := strconv.Atoi(c.admin.HGet(c.t.Context(), markerKey, field).Val())
	return n
}

// witnesses counts the lines in the marker's buckets.
func (c *cache) witnesses() (n int) {
	for _, text := range c.admin.HGetAll(c.t.Context(), markerKey).Val() {
		n += strings.Count(text, "\n")
	}
	return n
}

func (c *cache) lock(client *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lock {
	c.t.Helper()
	return testbed.Take(c.t, client, name, opts...)
}

func (c *cache) refuses(client *redlock.Client, name string, want error, opts ...redlock.LockOption) {
	c.t.Helper()
	testbed.Refused(c.t, client, name, want, opts...)
}

func (c *cache) claim(client *redlock.Client, key string, window time.Duration) error {
	return client.Claim(c.t.Context(), key, window, func(context.Context) error { return nil })
}

// holdGroups takes two readers and both of two permits.
func (c *cache) holdGroups(client *redlock.Client) []*redlock.Lock {
	c.t.Helper()
	return []*redlock.Lock{
		c.lock(client, "readers", redlock.Shared()), c.lock(client, "readers", redlock.Shared()),
		c.lock(client, "permits", redlock.WithPermits(2)), c.lock(client, "permits", redlock.WithPermits(2)),
	}
}

// holdAtOnce takes many locks together, so that their acquires share batches.
func (c *cache) holdAtOnce(client *redlock.Client, prefix string, opts ...redlock.LockOption) []*redlock.Lock {
	c.t.Helper()
	locks, errs := make([]*redlock.Lock, 64), make([]error, 64)
	var wg sync.WaitGroup
	for i := range locks {
		wg.Go(func() { locks[i], errs[i] = client.TryLock(c.t.Context(), fmt.Sprint(prefix, i), opts...) })
	}
	wg.Wait()
	testbed.Check(c.t, errors.Join(errs...))
	return locks
}

// hammer tries for a name without pause, and fails the test if it gets it while the
// lock is valid. The result is closed once it has got the name, or ctx has ended.
func (c *cache) hammer(ctx context.Context, rival *redlock.Client, name string, lock *redlock.Lock) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if _, err := rival.TryLock(ctx, name); err == nil {
				if time.Now().Before(lock.Until()) && lock.Context().Err() == nil {
					c.t.Errorf("%q has two holders", name)
				}
				return
			}
			time.Sleep(200 * time.Microsecond)
		}
	}()
	c.t.Cleanup(func() { <-done })
	return done
}

func TestEvictionLosesNoLock(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"with INFO": nil, "without INFO": {"--rename-command", "INFO", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, ctx := startCache(t, cacheLimit, "volatile-lru", args...), t.Context()
			holder, rival := c.client(), c.client()
			all, err := holder.LockAll(ctx, []string{"first", "second"})
			testbed.Check(t, err)
			locks := append(c.holdGroups(holder), all, c.lock(holder, "plain"), c.lock(holder, "reader", redlock.Shared()))
			locks = append(locks, c.holdAtOnce(holder, "burst")...)
			names := []string{"plain", "first", "second", "reader", "readers", "permits", "burst0", "burst63"}

			c.fill()
			c.refuses(rival, "permits", redlock.ErrHeld, redlock.WithPermits(2))
			for _, name := range names {
				c.refuses(rival, name, redlock.ErrHeld)
			}
			locks = append(locks, c.holdAtOnce(rival, "new")...)

			c.fill()
			for _, lock := range locks {
				testbed.Check(t, lock.Extend(ctx, 20*time.Second))
			}

			c.fill()
			for _, lock := range locks {
				testbed.Check(t, lock.Unlock(ctx))
			}
			for _, name := range names {
				testbed.Check(t, c.lock(rival, name).Unlock(ctx))
			}
			if n := c.witnesses(); n != 0 {
				t.Errorf("%d witnesses outlived their locks", n)
			}
		})
	}
}

func TestEvictionForgetsNoRecord(t *testing.T) {
	t.Parallel()
	c, ctx := startCache(t, cacheLimit, "volatile-lru"), t.Context()
	first, second := c.client(), c.client()
	run := func(client *redlock.Client, tick time.Time) error {
		return client.RunOnce(ctx, "job", tick, func(context.Context) error { return nil })
	}
	testbed.Check(t, c.claim(first, "order", time.Hour))
	tick := time.Now()
	testbed.Check(t, run(first, tick))

	for range 2 {
		c.fill()
		if err := c.claim(second, "order", time.Hour); !errors.Is(err, redlock.ErrDuplicate) {
			t.Errorf("an evicted claim gave %v", err)
		}
		// A later tick makes the job's set anew.
		testbed.Check(t, run(second, time.Now()))
		if err := run(second, tick); !errors.Is(err, redlock.ErrDuplicate) {
			t.Errorf("an evicted tick gave %v", err)
		}
	}
	testbed.Check(t, c.claim(second, "another order", time.Hour))
}

func TestEvictionForgetsNoRevocation(t *testing.T) {
	t.Parallel()
	c, ctx := startCache(t, cacheLimit, "volatile-lru"), t.Context()
	holder, other := c.client(), c.client()
	lock := c.lock(holder, "name")
	// The tombstone lasts until the holder lets go, so Break may still be waiting.
	broken := make(chan error, 1)
	go func() {
		_, err := other.Break(ctx, "name", lock.Token())
		broken <- err
	}()
	for len(c.admin.Keys(ctx, wire.SidePrefix+"revoked:*").Val()) == 0 && lock.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
	c.squeeze("volatile-lru")
	c.refuses(other, "name", redlock.ErrHeld)
	// The tombstone alone would end the lock too, but only the revocation says why.
	if err := lock.Extend(ctx, time.Minute); !errors.Is(err, redlock.ErrLost) || !strings.Contains(err.Error(), "broken") {
		t.Errorf("a broken lock's renewal gave %v", err)
	}
	_ = lock.Unlock(ctx) // it reports the loss again
	testbed.Check(t, <-broken)

	handle, err := c.lock(holder, "name").Detach(ctx, time.Minute)
	testbed.Check(t, err)
	c.squeeze("volatile-lru")
	resumed, err := other.Resume(ctx, handle)
	testbed.Check(t, err)
	testbed.Check(t, resumed.Unlock(ctx))
	c.squeeze("volatile-lru")
	if _, err := holder.Resume(ctx, handle); err == nil {
		t.Error("a handle was resumed twice")
	}
}

func TestEvictionOfTheMarkerIsALoss(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"with INFO": nil, "without INFO": {"--rename-command", "INFO", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, window := startCache(t, cacheLimit, "allkeys-lru", args...), redlock.WithRestartWindow(2*time.Second)
			lock := c.lock(c.client(window), "name", redlock.WithTTL(2*time.Second), redlock.WithoutRenewal())
			c.squeeze("allkeys-lru")

			rival := c.client(window)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			_, err := rival.Lock(ctx, "name")
			testbed.Check(t, err)
			if time.Now().Before(lock.Until()) && lock.Context().Err() == nil {
				t.Error("the name has two holders")
			}
		})
	}
}

func TestEvictionThatStartsWhileALockIsHeld(t *testing.T) {
	t.Parallel()
	c := startCache(t, "0", "noeviction")
	lock := c.lock(c.client(), "name")
	rival := c.client()
	c.refuses(rival, "name", redlock.ErrHeld)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := c.hammer(ctx, rival, "name", lock)
	for range 20 {
		c.squeeze("volatile-lru")
		c.set("maxmemory-policy", "noeviction")
		c.refuses(rival, "name", redlock.ErrHeld)
	}
	cancel()
	<-done
	testbed.Check(t, lock.Extend(t.Context(), time.Minute))
	testbed.Check(t, lock.Unlock(t.Context()))
}

func TestEvictionThatStartsAfterABurstWithoutWitnesses(t *testing.T) {
	t.Parallel()
	c := startCache(t, "0", "noeviction")
	holder, rival := c.client(), c.client()
	for round := 0; c.markerNumber("unwitnessed") == 0; round++ {
		if round == 50 {
			t.Fatal("no batch went without witnesses")
		}
		c.holdAtOnce(holder, fmt.Sprint("burst", round, ":"))
	}
	witnesses := c.witnesses()
	lock := c.lock(holder, "name")
	if c.witnesses() != witnesses {
		t.Skip("the machine stalled until the burst was over")
	}

	c.refuses(rival, "name", redlock.ErrHeld)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.hammer(ctx, rival, "name", lock)
	c.squeeze("volatile-lru")
	brief, stop := context.WithTimeout(ctx, 300*time.Millisecond)
	defer stop()
	if _, err := rival.TryLock(brief, "name"); err == nil {
		t.Error("the name has two holders")
	}
	if loss := c.admin.HGet(ctx, markerKey, "loss").Val(); loss != string(wire.Evicted) {
		t.Errorf("the node's last loss is %q", loss)
	}
}

func TestEvictionWitnessesOfCrashedHoldersAreSwept(t *testing.T) {
	t.Parallel()
	c, ctx := startCache(t, cacheLimit, "volatile-lru"), t.Context()
	client := c.client()
	live := c.lock(client, "live")
	fields := c.admin.HLen(ctx, markerKey).Val()
	const ttl = 4 * time.Second // a busy machine can take a second to grant a burst
	for round := range 4 {
		c.holdAtOnce(client, fmt.Sprint("crashed", round, ":"), redlock.WithTTL(ttl), redlock.WithoutRenewal())
	}
	if n := c.witnesses(); n < 2 {
		t.Fatalf("there are only %d witnesses", n)
	}
	time.Sleep(ttl)

	// A whole sweep takes about a thousand examinations. Dropping the stamp spares the
	// wait between them.
	for calls := 0; c.witnesses() > 1; calls++ {
		if calls == 2100 {
			t.Fatalf("%d witnesses remain", c.witnesses())
		}
		testbed.Check(t, c.admin.HDel(ctx, markerKey, "examined").Err())
		_, err := client.Inspect(ctx, "live")
		testbed.Check(t, err)
	}
	// Only the fencing marks stay, whose fields are numbers, and the sweep's position.
	named := slices.DeleteFunc(c.admin.HKeys(ctx, markerKey).Val(), func(field string) bool { return field[0] <= '9' })
	if int64(len(named)) > fields+1 {
		t.Errorf("the marker had %d fields, and now has these: %q", fields, named)
	}
	c.squeeze("volatile-lru")
	c.refuses(client, "live", redlock.ErrHeld)
	testbed.Check(t, live.Unlock(ctx))
}

func TestEvictionCapsClaimsUntilSomeEnd(t *testing.T) {
	t.Parallel()
	c := startCache(t, "3mb", "volatile-lru")
	client := c.client()
	testbed.Check(t, c.claim(client, "first", time.Hour))
	capacity := c.markerNumber("capacity")
	if capacity != 3<<10 {
		t.Fatalf("the cap is %d claims", capacity)
	}
	const brief = 64
	var wg sync.WaitGroup
	for worker := range 32 {
		wg.Go(func() {
			for i := 1 + worker; i < capacity-brief; i += 32 {
				if err := c.claim(client, strconv.Itoa(i), time.Hour); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	var err error
	for i := 0; err == nil && i < 10*brief; i++ {
		err = c.claim(client, fmt.Sprint("brief", i), 2*time.Second)
	}
	if err == nil || errors.Is(err, redlock.ErrDuplicate) || !strings.Contains(err.Error(), "room for 3072 claims") {
		t.Fatalf("a claim above the cap gave %v", err)
	}
	if err := c.claim(client, "first", time.Hour); !errors.Is(err, redlock.ErrDuplicate) {
		t.Errorf("a repeated claim at the cap gave %v", err)
	}
	testbed.Check(t, c.lock(client, "name").Unlock(t.Context()))

	for deadline := time.Now().Add(20 * time.Second); c.claim(client, "last", time.Hour) != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the claims that ended made no room")
		}
	}
}

func TestFullNodeUnderNoEvictionRenewsReleasesAndRecords(t *testing.T) {
	t.Parallel()
	c, ctx := startCache(t, "0", "noeviction"), t.Context()
	holder, rival := c.client(), c.client()
	locks := append(c.holdGroups(holder), c.lock(holder, "plain"))
	testbed.Check(t, holder.Claim(ctx, "order", time.Hour, func(context.Context) error {
		c.set("maxmemory", "1")
		return nil
	}))
	for _, lock := range locks {
		testbed.Check(t, lock.Extend(ctx, time.Minute))
	}
	for _, name := range []string{"readers", "permits", "plain"} {
		if left := c.admin.PTTL(ctx, name).Val(); left < 30*time.Second {
			t.Errorf("%q has %v left after its renewal", name, left)
		}
	}
	if _, err := rival.TryLock(ctx, "new"); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("a new lock on a full node gave %v", err)
	}
	for _, lock := range locks {
		testbed.Check(t, lock.Unlock(ctx))
	}
	if n := c.admin.Exists(ctx, "readers", "permits", "plain", "new").Val(); n != 0 {
		t.Errorf("%d names are still taken", n)
	}
	if err := c.claim(rival, "order", time.Hour); !errors.Is(err, redlock.ErrDuplicate) {
		t.Errorf("a claim that ended on a full node gave %v", err)
	}
	c.set("maxmemory", "0")
	c.lock(rival, "new")
}
