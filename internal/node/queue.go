package node

// Call is an Op on its way to one node. The caller of [Node.Send] provides the
// memory, so that one allocation can serve all nodes.
type Call struct {
	op         *Op
	prev, next *Call
	reply      Reply
	sent       bool // it may have run already
	spared     bool // it has had its second chance
	answered   bool // its listener has heard
}

// queue is a list of calls from which any can be removed in constant time.
type queue struct {
	head, tail *Call
	// load counts the calls that are not releases, and tidying those that tidy.
	load, tidying int
}

// insert puts c before next, or last if next is nil.
func (q *queue) insert(c, next *Call) {
	c.next = next
	if next == nil {
		c.prev, q.tail = q.tail, c
	} else {
		c.prev, next.prev = next.prev, c
	}
	if c.prev == nil {
		q.head = c
	} else {
		c.prev.next = c
	}
	q.count(c, 1)
}

func (q *queue) remove(c *Call) {
	if c.prev == nil {
		q.head = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		q.tail = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
	q.count(c, -1)
}

// prepend puts calls, in their order, before all others.
func (q *queue) prepend(calls []*Call) {
	first := q.head
	for _, c := range calls {
		q.insert(c, first)
	}
}

func (q *queue) count(c *Call, delta int) {
	if c.op.Verb != Release {
		q.load += delta
	}
	if c.op.tidies() {
		q.tidying += delta
	}
}
