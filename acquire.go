package redlock

import (
	"context"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/option"
	"github.com/redlock/redlock/internal/tally"
	"github.com/redlock/redlock/internal/wire"
)

// A request is one call for a lock. It spans all of the call's attempts.
type request struct {
	target
	option.Lock
	c    *Client
	call *call
	kind kind
	// ctx is the caller's. A lock keeps it for its values only.
	ctx context.Context
	// began orders the call among its rivals.
	began int64
	// splits is set once rivals have split one of its ballots.
	splits *tally.Splits
	// inherited is a lock that another goroutine has passed to the request.
	inherited *Lock
}

// A kind has what differs between the ways of holding a name. A request knows of permits,
// claims, ticks and hand-off only through it.
type kind interface {
	// mode returns how the next attempt holds its names.
	mode() wire.Mode
	// work names the claim or the tick that the lock is for, and is empty for other locks.
	work() string
	// prepare adapts the ballot of an attempt: what it sends and how it counts.
	prepare(b *ballot)
	// refused says what it means that a ballot was held or vetoed, and what to do next.
	// If goesOn is set, the attempt is in a tie that it can win by asking again.
	refused(r *request, b *ballot, goesOn bool) (step, error)
	// undo adapts the release of an attempt that failed.
	undo(op *wire.Op)
	// granted is told of the ballot by which an attempt has succeeded.
	granted(b *ballot)
}

// A step is what a request does after an attempt has failed.
type step uint8

const (
	giveUp     step = iota // no later attempt can do better
	mayWait                // a later attempt may, if the caller waits
	askAgain               // keep the attempt's votes, and ask the nodes again
	tryAnother             // undo the attempt, and make another at once
	stepBack               // undo the attempt, and make another once a rival has had its chance
)

// plain is the kind of an exclusive lock or a reader. Other kinds embed it.
type plain struct{ shared bool }

func (k plain) mode() wire.Mode { return wire.Mode{Shared: k.shared} }
func (plain) work() string      { return "" }
func (plain) prepare(*ballot)   {}
func (plain) undo(*wire.Op)     {}
func (plain) granted(*ballot)   {}

func (plain) refused(r *request, _ *ballot, goesOn bool) (step, error) {
	// A waiter need not break a tie, because the queue will.
	if goesOn && r.Wait == 0 {
		return askAgain, ErrHeld
	}
	return mayWait, ErrHeld
}

// A refusal is the end of an attempt. The zero refusal is a grant.
type refusal struct {
	err  *Error
	next step
	// votes is set if the nodes refused.
	votes tally.Votes
}

func (c *Client) newRequest(ctx context.Context, call *call, names []string, opts []LockOption) (*request, error) {
	t, err := c.newTarget(ctx, names)
	r := &request{target: t, c: c, call: call, ctx: ctx}
	if err == nil {
		err = c.applyOptions(&r.Lock, call, len(t.names), opts)
	}
	if err != nil {
		return nil, failure(err, call.op, names...)
	}
	r.kind = c.kindOf(&r.Lock)
	return r, nil
}

// acquire gets the lock, waiting as the options allow, and starts its renewal.
func (r *request) acquire() (*Lock, error) {
	c := r.c
	start := c.clock.wall()
	r.began = c.began.next(start.UnixMicro())

	var l *Lock
	err := &Error{reason: ErrClosed}
	if c.running.TryAcquire(1) {
		l, err = r.wait()
		c.running.Release(1)
	}
	if err != nil {
		err = err.about(r.call.op, r.names...)
		c.observer.refused(r, start, err)
		return nil, err
	}
	c.observer.acquired(l, start)
	l.keep()
	return l, nil
}

// A place is where a waiter stands. The zero place is that of a call that does not wait.
type place struct {
	waiter *waiter
	// The rest is zero unless it has a ticket in the nodes' queues; see [wire.Op].
	ticket         string
	life           time.Duration
	yieldFreeNames bool
	// wake brings the nodes' word that the ticket's turn has come.
	wake <-chan struct{}
}

func (p place) fill(op *wire.Op) {
	op.Ticket, op.TicketLife, op.YieldFreeNames = p.ticket, p.life, p.yieldFreeNames
}

// attempt asks for the lock without waiting for a holder. Each try is under a fresh
// value, which is released everywhere if it fails.
func (r *request) attempt(ctx context.Context, p place) (*Lock, refusal) {
	c := r.c
	if err := c.ensureRoster(ctx); err != nil {
		return nil, failed(err)
	}
	if r.splits != nil {
		r.splits.Restart()
	}
	for {
		proposed := time.Now()
		value := wire.Value{Began: r.began, Nonce: wire.NewNonce(), Mode: r.kind.mode(), Metadata: r.Metadata}
		value.Mode.Turns = r.furtherTurns(p)
		c.giveToken(&value, 0)
		l := r.newLock(value)

		b, no := l.collectVotes(ctx, p, lastToken(value))
		if no.err == nil {
			no = failed(l.fence(ctx, b.votes, &value, proposed))
		}
		if no.err == nil && passed(l.lease.until()) {
			no = failed(b.fail(errLate))
		}
		if no.err == nil {
			l.granted, l.series = time.Now(), newSeries(value, p.waiter)
			r.kind.granted(b)
			return l, no
		}

		undo := l.op(wire.Release)
		p.fill(&undo)
		r.kind.undo(&undo)
		c.broadcast(undo, l.footprint)
		if no.next == stepBack {
			// The rival needs one ballot to see the nodes free, and another to take them. A
			// waiter whose turn comes meanwhile must not sleep on, or it would be passed over.
			if stop := sleep(ctx, c.closing, jitter(2*time.Since(l.start)), p.wake); stop != nil {
				return nil, refusal{err: stop.after(no.err)}
			}
		} else if no.next != tryAnother {
			return nil, no
		}
	}
}

// newLock returns the lock that an attempt under the value would win.
func (r *request) newLock(value wire.Value) *Lock {
	// The two live equally long, so they share one allocation.
	both := &struct {
		lock      Lock
		footprint node.Footprint
	}{}
	both.footprint.Init(len(r.c.nodes))
	both.lock = Lock{r: r, footprint: &both.footprint, value: value.String(), token: value.Token}
	return &both.lock
}

// failed returns the refusal for an error that no rival has caused. Only an outage is worth
// waiting out. For nil it returns the zero refusal.
func failed(err *Error) refusal {
	if err.is(ErrNoQuorum) {
		return refusal{err: err, next: mayWait}
	}
	return refusal{err: err}
}

// tieRoundTrips is how many round trips a tie may take beyond the node timeout.
const tieRoundTrips = 16

// collectVotes gets a majority of timely votes for a new lock. It asks again, keeping the
// votes that it has, while judge says so.
func (l *Lock) collectVotes(ctx context.Context, p place, lastToken int64) (*ballot, refusal) {
	r, c := l.r, l.r.c
	length := r.TTL
	if r.HasMaxHold {
		length = min(length, r.MaxHold)
	}
	op := l.op(wire.Acquire)
	op.TTL, op.LastToken = max(length, r.MinHold), lastToken
	p.fill(&op)

	// The pause grows slowly, since newcomers take the nodes that are freed meanwhile.
	var deadline time.Time
	for pause := time.Duration(0); ; pause = min(pause+pause/8+10*time.Microsecond, 20*time.Millisecond) {
		b := c.newBallot(op, l.footprint, tally.Grant)
		r.kind.prepare(b)
		if pause > 0 { // the attempt is asking again
			b.rule = tally.Tiebreak(b.rule, l.value)
		}
		l.start = time.Now()
		l.lease = c.clock.lease(l.start, length)
		b.started, b.impatient = l.start, r.splits == nil || !r.splits.Patient
		if err := b.vote(ctx); err != nil {
			return b, refusal{err: err}
		}
		no := l.judge(b, deadline.IsZero() || !passed(deadline))
		if no.next != askAgain {
			return b, no
		}
		if deadline.IsZero() && b.outcome != tally.Split {
			// The rivals in a tie take a few round trips to withdraw from the farthest node.
			// This ballot shows the distance of nodes that have only just become slow.
			deadline = time.Now().Add(c.timeout + tieRoundTrips*max(c.farthest(), time.Since(l.start)))
		}
		if stop := sleep(ctx, c.closing, pause, nil); stop != nil {
			return b, refusal{err: stop.after(no.err)}
		}
	}
}

// judge turns the outcome of an attempt's ballot into its reason and the next step.
func (l *Lock) judge(b *ballot, mayAskAgain bool) refusal {
	switch {
	case b.outcome == tally.NoQuorum:
		return failed(b.fail(ErrNoQuorum))
	case b.outcome == tally.Split:
		if l.r.splits == nil {
			l.r.splits = new(tally.Splits)
		}
		if l.r.splits.StepsBack(b.votes, l.value, l.start, time.Now(), l.r.c.timeout) {
			return refusal{err: b.fail(ErrHeld), next: stepBack}
		}
		return refusal{err: b.fail(ErrHeld), next: askAgain}
	case b.outcome != tally.Accepted:
		next, reason := l.r.kind.refused(l.r, b, mayAskAgain && b.outcome == tally.Held && b.votes.GoesOn(l.value))
		return refusal{err: b.fail(reason), next: next, votes: b.votes}
	case l.r.c.clock.votesCount(l.start):
		return refusal{}
	case mayAskAgain && !passed(l.lease.until()):
		// A node may have forgotten so old a vote and confirmed another holder
		// instead (docs/safety.md, invariant 7).
		return refusal{err: b.fail(errLate), next: askAgain}
	}
	return failed(b.fail(errLate))
}
