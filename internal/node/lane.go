package node

import (
	"runtime"
	"sync"
	"time"
)

const (
	// A batch stays short enough not to stall the server or overflow Lua's
	// stack. A larger operation travels alone.
	maxBatchKeys  = 512
	maxBatchBytes = 1 << 20

	// maxPassed bounds the search for calls that need not wait for another lane.
	maxPassed = 256

	maxLanes = 16
	// laneWorth is the part of a round trip that justifies one more lane.
	laneWorth = 250 * time.Microsecond
	// floorAge is how long a fast round trip is remembered.
	floorAge = 30 * time.Second
)

// lanes are the goroutines that carry a node's batches, one batch each at a
// time. Nearby, one lane is best: batches grow while it is out. Far away, a call
// that waited for it would pay a second round trip, so there are more.
type lanes struct {
	wake   sync.Cond
	most   int
	total  int
	idle   int
	flying int
	waking bool // a lane is on its way to look at the queue
	// tidying counts the calls in flight that Drain waits for.
	tidying int

	// owner says which lane has each slot's keys in flight.
	owner [slots]uint8

	// floors are the fastest round trips of this period and of the last.
	floors [2]time.Duration
	period time.Time
}

// init leaves half of the client's connections to its other users.
func (ls *lanes) init(mu *sync.Mutex, poolSize int) {
	ls.wake.L = mu
	ls.most = min(max(poolSize/2, 1), maxLanes)
}

func (ls *lanes) noteRoundTrip(start time.Time, took time.Duration) {
	switch {
	case ls.period.IsZero():
		ls.floors, ls.period = [2]time.Duration{took, took}, start
	case start.Sub(ls.period) > floorAge:
		ls.floors, ls.period = [2]time.Duration{took, ls.floors[0]}, start
	default:
		ls.floors[0] = min(ls.floors[0], took)
	}
}

// ready reports whether another batch may leave now.
func (n *Node) ready() bool {
	ls := &n.lanes
	if n.queue.head == nil || ls.flying == 0 {
		return n.queue.head != nil
	}
	worth := int(min(ls.floors[0], ls.floors[1]) / laneWorth)
	return !n.broken && ls.flying < min(worth, ls.most)
}

// dispatch gets a lane to look at the queue, if a batch may leave.
func (n *Node) dispatch() {
	ls := &n.lanes
	if ls.waking || !n.ready() || n.ctx.Err() != nil {
		return
	}
	ls.waking = true
	if ls.idle > 0 {
		ls.wake.Signal()
		return
	}
	ls.total++
	l := &lane{node: n, id: uint8(ls.total)}
	l.command.window = millis(n.config.Window)
	n.config.Group.Go(l.run)
}

type lane struct {
	node     *Node
	id       uint8
	batch    []*Call
	settled  []verdict
	command  command
	watchdog *watchdog
}

func (l *lane) run() error {
	n, ls := l.node, &l.node.lanes
	n.mu.Lock()
	defer n.mu.Unlock()
	ls.waking = false
	for n.ctx.Err() == nil {
		if !n.ready() || !n.broken && !l.take() {
			n.checkDrained()
			ls.idle++
			ls.wake.Wait()
			ls.idle--
			l.yield()
			ls.waking = false
			continue
		}

		ls.flying++
		if n.broken {
			l.resync()
		} else if len(l.batch) > 0 {
			n.dispatch()
			l.carry()
		}
		// The lane counts as flying until it is back, so that what the
		// listeners send joins its next batch.
		n.mu.Unlock()
		n.answer(l.settled)
		n.mu.Lock()
		if len(l.settled) > 1 {
			l.yield()
		}
		clear(l.settled)
		l.settled = l.settled[:0]
		ls.flying--
		n.checkDrained()
	}
	return nil
}

// yield lets the goroutines that are ready to run add to the next batch. Unlike a
// timer, it costs nothing when there are none.
func (l *lane) yield() {
	l.node.mu.Unlock()
	runtime.Gosched()
	l.node.mu.Lock()
}

// take moves calls from the queue to the lane's batch, passing over those that
// must wait for another lane. It reports whether it found anything to do.
func (l *lane) take() bool {
	n := l.node
	var passed []*Call
	keys, bytes := 0, 0
	for next := n.queue.head; next != nil && len(passed) < maxPassed; {
		call := next
		next = call.next
		op, t := call.op, n.trace(call.op)

		if !l.mayCarry(op) {
			// Later calls on its other keys must not overtake it.
			l.mark(op, 0, reserved)
			passed = append(passed, call)
			continue
		}
		keys += max(len(op.names()), 1)
		bytes += len(op.Value)
		for _, name := range op.names() {
			bytes += len(name)
		}
		if len(l.batch) > 0 && (keys > maxBatchKeys || bytes > maxBatchBytes) {
			break
		}

		n.unqueue(call)
		switch {
		case n.needless(call):
			l.settled = call.settle(Reply{Code: Skipped}, l.settled)
			continue
		case t != nil && op.Verb != Release && t.erased:
			l.settled = call.settle(pointless, l.settled)
			continue
		case t != nil && op.Verb != Release:
			t.touches++
		}
		l.mark(op, 0, l.id)
		l.batch = append(l.batch, call)
	}
	for _, call := range passed {
		l.mark(call.op, reserved, 0)
	}
	return len(l.batch)+len(l.settled) > 0
}

// reserved owns the slots of calls that take has passed over.
const reserved = maxLanes + 1

func (l *lane) mayCarry(op *Op) bool {
	for _, slot := range op.slots() {
		if owner := l.node.lanes.owner[slot]; owner != 0 && owner != l.id {
			return false
		}
	}
	return true
}

// mark passes those of op's slots that from owns to another owner.
func (l *lane) mark(op *Op, from, to uint8) {
	for _, slot := range op.slots() {
		if owner := &l.node.lanes.owner[slot]; *owner == from {
			*owner = to
		}
	}
}

// carry sends the batch and settles its calls. It lets go of the mutex meanwhile.
func (l *lane) carry() {
	n, ls := l.node, &l.node.lanes
	tidying := 0
	for _, call := range l.batch {
		if call.op.tidies() {
			tidying++
		}
	}
	ls.tidying += tidying
	n.mu.Unlock()
	start := time.Now()
	server, err := l.exchange(l.batch)
	took := time.Since(start)
	n.mu.Lock()
	ls.tidying -= tidying

	for _, call := range l.batch {
		l.mark(call.op, l.id, 0)
		if err == nil {
			l.settled = call.settle(n.interpret(call), l.settled)
		}
		call.sent = true
	}
	if err != nil {
		l.settled = n.noteFailure(l.batch, err, l.settled)
	} else if !n.broken { // only a resync shuts out another lane's failed batch
		n.failures = 0
		n.noteAnswer(server)
		ls.noteRoundTrip(start, took)
	}
	clear(l.batch)
	l.batch = l.batch[:0]
}

// interpret returns a call's reply in the light of its history, and updates its
// lease.
func (n *Node) interpret(call *Call) Reply {
	op, reply := call.op, call.reply
	switch {
	case op.Lease == nil:
	case op.Verb == Acquire && (reply.Code == Held || reply.Code == Done):
		n.trace(op).touches--
	case op.Verb == Acquire && (reply.Code == Yes || reply.Code == Behind):
		n.trace(op).granted = true
	case op.Verb == Release && reply.Code == Missing && call.sent:
		reply.Code = Yes // the first try may have worked
	case reply.Code == Missing:
		op.Lease.Gaps.Store(true)
	}
	return reply
}

// resync tries a node whose last exchange failed. It lets go of the mutex meanwhile.
func (l *lane) resync() {
	n := l.node
	pause := n.pause()
	n.mu.Unlock()
	n.sleep(pause)

	n.mu.Lock()
	for call := n.queue.head; call != nil; call = call.next {
		call.spared = true // this is its chance
	}
	n.mu.Unlock()
	probe := &Call{op: &Op{Verb: resync, TTL: resyncFor}}
	stale := n.rdb.PoolStats().IdleConns
	server, err := l.exchange([]*Call{probe})
	// Whatever broke one connection broke the idle ones too, and under TLS
	// go-redis finds that out only by using them.
	for ; stale > 0 && brokenConnection(err); stale-- {
		server, err = l.exchange([]*Call{probe})
	}
	if err == nil && probe.reply.Code == Failed {
		err = probe.reply.Err
	}

	n.mu.Lock()
	if err != nil {
		l.settled = n.noteFailure(nil, err, l.settled)
		return
	}
	n.broken = false
	n.noteAnswer(server)
	n.requeueOwed()
}
