package node

import (
	"time"
)

const (
	// A batch stays short enough not to stall the server or overflow Lua's
	// stack. A larger operation travels alone.
	maxBatchKeys  = 512
	maxBatchBytes = 1 << 20

	// maxPassed bounds the search for calls that need not wait for another lane.
	maxPassed = 256
)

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
