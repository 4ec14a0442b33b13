package redlock_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/testbed"
)

const (
	// simWindow is the restart window, and the unit of most other times. It is
	// short because waiters poll, and script calls are what a history costs.
	simWindow   = 600 * time.Millisecond
	simSettling = simWindow / 10
	simMaxTTL   = 3 * simWindow
	// simMaxSkew is how far clients' clocks differ. The rest of the window is for
	// drift, and for the time between proposing a token and the vote on it.
	simMaxSkew = simWindow * 8 / 10
)

// simWorld is one history: the nodes, the clients and what has happened.
type simWorld struct {
	t     *testing.T
	start time.Time
	nodes []*simNode

	timeout, latency time.Duration
	drift            float64
	// skew spreads the clients' wall clocks, and grain makes them coarse, so
	// that proposed tokens collide.
	skew, grain time.Duration
	// info says whether the nodes answer INFO.
	info bool

	actors, background sync.WaitGroup

	// mu guards the rest, and all that changes in nodes, links and clients.
	mu   sync.Mutex
	dice simDice
	// clients has the live client of each slot.
	clients []*simClient
	born    int
	// noise is the chance that a message meets a fault of its own.
	noise float64
	// losses is how many more times a node may lose data.
	losses int
	// calm is when the faults injected so far are over.
	calm   time.Time
	holds  []*simHold
	runs   []*simOnce
	log    strings.Builder
	totals simTotals
}

func simNewWorld(t *testing.T, seed uint64, totals simTotals) *simWorld {
	d := simNewDice(seed)
	s := &simWorld{
		t: t, start: time.Now(), dice: d, totals: totals,
		timeout: d.span(simWindow, 0.3, 0.7),
		latency: simPick(d, 100*time.Microsecond, time.Millisecond, 3*time.Millisecond),
		drift:   simPick(d, 0.01, 0.01, 0.1),
		grain:   simPick(d, 0, simWindow/4),
		info:    d.chance(0.8),
		losses:  1 + d.IntN(3),
	}
	s.skew = simPick(d, 0, simMaxSkew-s.grain)
	s.logf("window %v, node timeout %v, latency %v, drift %v, clock grain %v, INFO %v",
		simWindow, s.timeout, s.latency, s.drift, s.grain, s.info)
	for i := range simPick(d, 3, 3, 5) {
		s.nodes = append(s.nodes, s.newNode(i))
	}
	for range 3 {
		s.clients = append(s.clients, s.newClient())
	}
	return s
}

// run plays the plot, lets its faults end, and checks the history.
func (s *simWorld) run(plot func(*simActor)) {
	s.spawn(s.dice.fork(), plot)
	s.awaitActors()

	s.locked(func() { s.noise, s.losses = 0, 0 })
	time.Sleep(time.Until(s.deadline(&s.calm)))
	s.spawn(simLocked(s, s.dice.fork), (*simActor).checkProgress)
	s.awaitActors()

	for slot := range s.clients {
		s.client(slot).close()
	}
	s.background.Wait()
	for _, n := range s.nodes {
		n.store.Close()
	}
	s.locked(s.checkEnds)
	s.locked(s.checkRuns)
}

func (s *simWorld) awaitActors() {
	select {
	case <-background(func() bool { s.actors.Wait(); return true }):
	case <-time.After(time.Minute):
		s.locked(func() { s.violated("progress", "a call has not returned") })
		s.t.FailNow()
	}
}

func (s *simWorld) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

func simLocked[T any](s *simWorld, fn func() T) (result T) {
	s.locked(func() { result = fn() })
	return result
}

func (s *simWorld) deadline(t *time.Time) time.Time {
	return simLocked(s, func() time.Time { return *t })
}

// waitOut sleeps until a time that faults may move meanwhile.
func (s *simWorld) waitOut(t *time.Time) {
	for time.Now().Before(s.deadline(t)) {
		time.Sleep(time.Until(s.deadline(t)))
	}
}

func (s *simWorld) client(slot int) *simClient {
	return simLocked(s, func() *simClient { return s.clients[slot] })
}

func (s *simWorld) majority() int { return len(s.nodes)/2 + 1 }

// logf adds a line to the history. The mutex must be held.
func (s *simWorld) logf(format string, args ...any) {
	fmt.Fprintf(&s.log, "%s  %s\n", s.stamp(time.Now()), fmt.Sprintf(format, args...))
}

// note counts an event and logs it. The mutex must be held.
func (s *simWorld) note(event simEvent, format string, args ...any) {
	s.totals[event]++
	s.logf("%s: %s", event, fmt.Sprintf(format, args...))
}

func (s *simWorld) stamp(t time.Time) string {
	return fmt.Sprintf("%.3fms", t.Sub(s.start).Seconds()*1000)
}

func (s *simWorld) history() string { return simLocked(s, s.log.String) }

// simClient is one process.
type simClient struct {
	*redlock.Client
	s     *simWorld
	name  string
	links []*simLink
	pools []*redis.Client
	skew  time.Duration

	// joined is set once the client has proposed a value, and so is not new.
	joined, crashed bool
	pausedUntil     time.Time
	// onWall, if set, is called with the mutex held at each reading of the clock.
	onWall func()
}

// newClient starts a process. The mutex must be held.
func (s *simWorld) newClient() *simClient {
	c := &simClient{s: s, name: fmt.Sprintf("c%d", s.born), skew: simPick(s.dice, -s.skew/2, s.skew/2)}
	s.born++
	for _, n := range s.nodes {
		link := &simLink{s: s, client: c, node: n, dice: s.dice.fork()}
		c.links = append(c.links, link)
		c.pools = append(c.pools, node.Dial(&redis.Options{Addr: n.name, Dialer: link.dial, ReadBufferSize: 1024, WriteBufferSize: 1024}, s.timeout))
	}
	var err error
	c.Client, err = redlock.New(c.pools, redlock.WithRestartWindow(simWindow), redlock.WithNodeTimeout(s.timeout),
		redlock.WithDrift(s.drift), redlock.WithWallClock(c.wall))
	testbed.Check(s.t, err)
	s.logf("%v starts, its clock off by %v", c, c.skew)
	return c
}

func (c *simClient) String() string { return c.name }

// wall is the client's clock. Reading it is also where a pause catches a call
// halfway, with a reading that is stale when the call goes on.
func (c *simClient) wall() time.Time {
	now := time.Now().Add(c.skew).Truncate(c.s.grain)
	c.s.locked(func() {
		if c.onWall != nil {
			c.onWall()
		}
	})
	c.s.waitOut(&c.pausedUntil)
	return now
}

// sleep lets d pass, or less if ctx ends, and then any pause of the process.
func (c *simClient) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	c.s.waitOut(&c.pausedUntil)
}

func (c *simClient) close() {
	if err := c.Close(); err != nil {
		c.s.t.Error(err)
	}
	for _, pool := range c.pools {
		_ = pool.Close() // pipes close without fail
	}
}
