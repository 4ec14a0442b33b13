package redlock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// linger is how long a ballot that has heard enough waits for the rest.
const linger = 50 * time.Millisecond

// A ballot is one operation put to all nodes at once. The nodes' senders, which
// belong to the client's errgroup, bring it their votes. Once it is over its
// votes no longer change, and the operation still reaches the slower nodes.
type ballot struct {
	c    *Client
	op   node.Op
	rule rule
	// since, if set, is how far back a node must remember for its yes to count.
	since time.Time
	// When it is over, done is closed or then is called.
	done chan struct{}
	then func(*ballot)

	mu    sync.Mutex
	over  bool
	timer *time.Timer
	votes []vote
	count [node.Failed + 1]int32
}

type vote struct {
	node.Reply
	call node.Call
}

// tell sends op to every node and does not wait for their replies.
func (c *Client) tell(op node.Op) {
	calls := make([]node.Call, len(c.nodes))
	for i, n := range c.nodes {
		n.Send(&calls[i], &op)
	}
}

// open readies b for its votes.
func (c *Client) open(b *ballot) *ballot {
	b.c, b.op.Listener = c, b
	b.votes = make([]vote, len(c.nodes))
	b.count[node.Pending] = int32(len(c.nodes))
	if b.then == nil {
		b.done = make(chan struct{})
	}
	return b
}

// put sends b's operation to every node. It does not block.
func (c *Client) put(b *ballot) *ballot {
	c.open(b)
	for i, n := range c.nodes {
		n.Send(&b.votes[i].call, &b.op)
	}
	return b
}

// ask puts b to the vote and waits for the outcome. It fails only if ctx ends or
// the client closes. Under overload it first waits for room.
func (c *Client) ask(ctx context.Context, b *ballot) (*ballot, *Error) {
	weight := int64(min(max(b.op.Keys.Len(), 1), maxInFlight/4))
	if err := c.inFlight.Acquire(ctx, weight); err != nil {
		return nil, &Error{ended: err}
	}
	defer c.inFlight.Release(weight)
	if c.closing.Err() != nil {
		return nil, &Error{reason: ErrClosed}
	}
	return b, c.put(b).wait(ctx)
}

// pass is ask for an operation that fails unless a majority says yes.
func (c *Client) pass(ctx context.Context, op node.Op, rule rule) *Error {
	b, err := c.ask(ctx, &ballot{op: op, rule: rule})
	if err == nil && !b.won() {
		return b.fail(ErrNoQuorum)
	}
	return err
}

// survey is ask for work that is too long for a batch: it runs visit on every
// node at once, and cancels the rest when the ballot is over. Only the results of
// the nodes that voted yes may be read, as the others can still be written.
func survey[T any](ctx context.Context, c *Client, rule rule, visit func(context.Context, *node.Node) (T, error)) ([]T, *ballot, *Error) {
	b, results := c.open(&ballot{rule: rule}), make([]T, len(c.nodes))
	visits, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, n := range c.nodes {
		n.Go(func() {
			var err error
			if results[i], err = visit(visits, n); err == nil {
				b.Hear(i, node.Reply{Code: node.Yes})
			} else if visits.Err() == nil {
				b.Hear(i, node.Reply{}.Fail(err))
			}
		})
	}
	return results, b, b.wait(ctx)
}

func (b *ballot) wait(ctx context.Context) *Error {
	select {
	case <-b.done:
		if b.c.closing.Err() == nil {
			return nil
		}
	case <-b.c.closing.Done():
	case <-ctx.Done():
		b.end()
		err := b.fail(nil)
		err.ended = ctx.Err()
		return err
	}
	return &Error{reason: ErrClosed}
}

// Hear implements [node.Listener].
func (b *ballot) Hear(index int, reply node.Reply) {
	b.mu.Lock()
	if b.over {
		b.mu.Unlock()
		return
	}
	reply = b.vet(reply)
	b.votes[index].Reply = reply
	b.count[node.Pending]--
	b.count[reply.Code]++

	progress := decided
	if b.n(node.Pending) > 0 {
		progress = b.rule(b)
	}
	if progress == enough && b.timer == nil {
		b.timer = time.AfterFunc(linger, b.end)
	}
	b.unlock(progress == decided)
}

// end stops the counting.
func (b *ballot) end() {
	b.mu.Lock()
	b.unlock(!b.over)
}

// unlock lets go of the mutex and, if the ballot is now over, says so.
func (b *ballot) unlock(over bool) {
	b.over = b.over || over
	b.mu.Unlock()
	if !over {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	if b.then != nil {
		b.then(b)
	} else {
		close(b.done)
	}
}

// vet changes a reply that must not count as it stands.
func (b *ballot) vet(reply node.Reply) node.Reply {
	server := reply.Server
	if server == nil || reply.Code == node.Failed {
		return reply
	}
	if b.op.Verb == node.Release {
		// A node that sits out is no part of the next holder's majority.
		if server.Out != nil {
			reply.Code = node.Skipped
		}
		return reply
	}
	for i := range b.votes {
		if v := &b.votes[i]; v.Server != nil && v.Code != node.Failed && v.Server.Is(server) {
			return reply.Fail(fmt.Errorf("is the same server as %s, and a server has one vote", b.c.nodes[i].Addr()))
		}
	}
	// A node that lost data after a Detach may have got the detached value back,
	// from a snapshot or a late renewal, and have forgotten that it was resumed.
	if !b.since.IsZero() && server.Memory < time.Since(b.since) {
		return node.Reply{Code: node.Missing, Server: server}
	}
	renewal := b.op.Verb == node.Renew || b.op.Verb == node.Plant
	if renewal && reply.Code == node.Yes && server.Memory < b.c.clock.settling() {
		return reply.Fail(server.Out)
	}
	// What a node that forgot does not know of is no sign that a name is free.
	if b.op.Verb == node.Inspect && server.Out != nil && len(reply.Entries) == 0 {
		return reply.Fail(server.Out)
	}
	return reply
}

// n counts the votes with a code.
func (b *ballot) n(code node.Code) int { return int(b.count[code]) }

// majority reports whether n of the configured nodes are a majority.
func (b *ballot) majority(n int) bool { return n >= len(b.votes)/2+1 }

// blocking reports whether n nodes leave no majority among the others.
func (b *ballot) blocking(n int) bool { return !b.majority(len(b.votes) - n) }

func (b *ballot) yes() int { return b.n(node.Yes) + b.n(node.Behind) }

// won reports whether a majority said yes.
func (b *ballot) won() bool { return b.majority(b.yes()) }

// quorate reports whether a majority voted, for or against.
func (b *ballot) quorate() bool { return !b.blocking(b.n(node.Pending) + b.n(node.Failed)) }

// hopeless reports whether too many nodes failed for a majority to vote.
func (b *ballot) hopeless() bool { return b.blocking(b.n(node.Failed)) }

// awaited counts the nodes that have yet to reply and are not known to be down.
func (b *ballot) awaited() int {
	n := 0
	for i := range b.votes {
		if b.votes[i].Code == node.Pending && !b.c.nodes[i].Down() {
			n++
		}
	}
	return n
}

// gone reports whether the lock was broken, or so many nodes that did not
// forget lack it that no majority can have it.
func (b *ballot) gone() bool {
	return b.n(node.Revoked) > 0 || b.blocking(b.n(node.Missing)+b.n(node.Held))
}

// replantable reports whether planting the value where it is missing would
// make a majority.
func (b *ballot) replantable() bool { return !b.gone() && b.majority(b.yes()+b.n(node.Missing)) }

// fenced reports whether a majority raised its marks to the proposed token. If
// not, highest is the highest mark that the granting nodes reported.
func (b *ballot) fenced() (highest int64, ok bool) {
	for i := range b.votes {
		if v := &b.votes[i]; v.Code == node.Behind {
			highest = max(highest, v.Mark)
		}
	}
	return highest, b.majority(b.n(node.Yes))
}

// tied reports whether a refused attempt would win if the younger attempts that
// it met withdrew, as they will unless one of them has a majority.
func (b *ballot) tied() bool {
	younger, rivals := 0, map[node.Nonce]int{}
	for i := range b.votes {
		if v := &b.votes[i]; v.Code == node.Held && v.Rival > b.op.Value {
			if rival, ours := node.ParseValue(v.Rival); ours {
				younger++
				if rivals[rival.Nonce]++; b.majority(rivals[rival.Nonce]) {
					return false
				}
			}
		}
	}
	return younger > 0 && b.majority(b.yes()+younger+b.awaited())
}

// mayHold reports whether a holder that n nodes showed may have a majority.
func (b *ballot) mayHold(n int) bool { return b.majority(n + b.n(node.Pending) + b.n(node.Failed)) }

// unchangedSince returns the incarnations that answered both probes, and whether
// they are a majority of distinct servers.
func (b *ballot) unchangedSince(earlier *ballot) (incarnations []string, ok bool) {
	distinct := 0
	for i := range b.votes {
		now, before := b.votes[i].Server, earlier.votes[i].Server
		if now != nil && before != nil && now.Incarnation == before.Incarnation {
			incarnations = append(incarnations, now.Incarnation)
			if b.votes[i].Code == node.Yes {
				distinct++
			}
		}
	}
	// Without the guard the founders do not matter, and need not be waited for.
	return incarnations, b.majority(distinct) || b.c.clock.window == 0
}
