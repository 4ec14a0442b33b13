// Package node talks to one Redis node. It queues operations, sends whatever
// has queued as one script call, and tracks the node's health. It is the only
// package that knows Redis commands and key names, and it counts no votes.
package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// maxLoad bounds the queue of a node that cannot keep up. Releases do not count:
// they are bounded by what has been sent.
const maxLoad = 16384

// State is a node's health.
type State uint8

// The states of a node. It starts as Up.
const (
	Up State = iota
	Down
	Out // sitting out
)

// Config is what the nodes of one client share.
type Config struct {
	Client  Nonce
	Timeout time.Duration
	Window  time.Duration
	// Roster is nil until the client has learned or founded it.
	Roster atomic.Pointer[Roster]
	// Group runs the nodes' goroutines, which end after [Node.Stop].
	Group *errgroup.Group
	// OnState reports a change of health. It must not block or call the node.
	OnState func(addr string, state State, cause error)
	// OnWake reports whose turn it is, or "" if a message may have been missed.
	OnWake func(ticket string)
}

// Node is one Redis node. It is safe for concurrent use.
type Node struct {
	addr   string
	index  int
	config *Config
	rdb    *redis.Client
	sender string // the key that shuts out overtaken batches

	ctx  context.Context // ends at Stop
	stop context.CancelFunc

	down      atomic.Bool
	listening atomic.Bool
	sequence  atomic.Int64

	mu    sync.Mutex
	queue queue
	// owed holds releases that failed, until the node is back. It is bounded,
	// because a node that is down is sent nothing that would need another.
	owed     []*Call
	retry    *time.Timer // runs probeIfDown
	state    State
	broken   bool // nothing but a resync may be sent
	failure  error
	failures int // in a row
	lanes    lanes
	drained  chan struct{} // set while Drain waits
}

// New returns the node at the given index of a set. It does no I/O.
func New(index int, addr string, rdb *redis.Client, config *Config) *Node {
	n := &Node{
		addr:   addr,
		index:  index,
		config: config,
		// The clone shares rdb's connections, and bounds socket I/O even if
		// rdb ignores deadlines. It must not be closed.
		rdb:    rdb.WithTimeout(config.Timeout),
		sender: SidePrefix + "sender:" + NewNonce().String(),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.retry = time.AfterFunc(Forever, n.probeIfDown)
	n.retry.Stop()
	n.lanes.init(&n.mu, rdb.Options().PoolSize)
	return n
}

// Addr returns the node's address, without credentials.
func (n *Node) Addr() string { return n.addr }

// Down reports whether the node has timed out or failed twice, and not answered since.
func (n *Node) Down() bool { return n.down.Load() }

// Failure returns why the last failed exchange failed.
func (n *Node) Failure() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// Send queues op without blocking. Its listener hears the reply, possibly
// before Send returns, and within about the timeout if the node is silent.
// Operations on one key reach the node in the order in which they were sent. A
// release that fails is reported so, and delivered when the node is back.
func (n *Node) Send(call *Call, op *Op) {
	call.op = op
	n.mu.Lock()
	settled := n.admit(call, make([]verdict, 0, 2))
	n.dispatch()
	n.mu.Unlock()
	n.answer(settled)
}

// admit queues the call or settles it, and appends what it settles.
func (n *Node) admit(call *Call, settled []verdict) []verdict {
	op := call.op
	t := n.trace(op)
	if t != nil && op.erases() {
		t.erased = true
		if earlier := t.queued; earlier != nil {
			n.unqueue(earlier)
			settled = earlier.settle(pointless, settled)
		}
	}
	switch {
	case n.ctx.Err() != nil:
		return call.settle(failure(errStopped), settled)
	case (op.erases() || op.Verb == Withdraw) && n.needless(call):
		return call.settle(Reply{Code: Skipped}, settled)
	case n.queue.load >= maxLoad && !n.owes(call):
		return call.settle(backlog, settled)
	}
	n.queue.insert(call, nil)
	if t != nil && op.Verb != Release {
		t.queued = call
	}
	return settled
}

var (
	pointless = failure(errPointless)
	backlog   = failure(errBacklog)
)

func (n *Node) trace(op *Op) *trace {
	if op.Lease == nil {
		return nil
	}
	return &op.Lease.on[n.index]
}

// owes reports whether call releases something that may be on the node.
func (n *Node) owes(call *Call) bool {
	t := n.trace(call.op)
	return call.op.Verb == Release && t != nil && t.touches > 0
}

// needless reports whether call has nothing to remove.
func (n *Node) needless(call *Call) bool {
	if winner := call.op.extras().Winner; winner != nil {
		return winner.on[n.index].granted
	}
	return call.op.Verb == Release && call.op.Lease != nil && call.op.extras().Record == nil && !n.owes(call)
}

func (n *Node) unqueue(call *Call) {
	n.queue.remove(call)
	if t := n.trace(call.op); t != nil && t.queued == call {
		t.queued = nil
	}
}

// A verdict is a reply that a listener is to hear once the mutex is free.
type verdict struct {
	listener Listener
	reply    Reply
}

// settle appends the call's verdict, unless it has had one or nobody listens.
func (c *Call) settle(reply Reply, settled []verdict) []verdict {
	if c.answered || c.op.Listener == nil {
		return settled
	}
	c.answered = true
	return append(settled, verdict{c.op.Listener, reply})
}

// answer tells the listeners of settled calls. The mutex must not be held.
func (n *Node) answer(settled []verdict) {
	for _, v := range settled {
		v.listener.Hear(n.index, v.reply)
	}
}

// Go runs fn in the client's group, unless the node has been stopped.
func (n *Node) Go(fn func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.config.Group.Go(func() error {
			fn()
			return nil
		})
	}
}

// Drain waits until every queued release has been delivered or has failed, or
// until ctx ends. Releases that failed earlier get one more try.
func (n *Node) Drain(ctx context.Context) {
	drained := make(chan struct{})
	n.mu.Lock()
	n.drained = drained
	n.requeueOwed()
	n.checkDrained()
	n.mu.Unlock()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}

func (n *Node) checkDrained() {
	if n.drained != nil && n.queue.tidying == 0 && n.lanes.tidying == 0 {
		close(n.drained)
		n.drained = nil
	}
}

// Stop fails what is queued and ends the node's goroutines. One that is reading
// from a socket ends at the timeout, or when the Redis client is closed.
func (n *Node) Stop() {
	n.mu.Lock()
	n.stop()
	n.retry.Stop()
	settled := n.failQueue(errStopped, true, nil)
	n.lanes.wake.Broadcast()
	n.mu.Unlock()
	n.answer(settled)
}
