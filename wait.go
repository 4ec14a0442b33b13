package redlock

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/waitlist"
	"github.com/redlock/redlock/internal/wire"
)

const (
	// A waiter that no message wakes asks again after pollStep, and one more pollStep for each
	// waiter ahead of it, but at least once in its interval. The interval is usualInterval.
	// It grows with the length of the queue, and with the number of queues that the client
	// waits in, so that many waiters cost the nodes little more than a few.
	pollStep         = 100 * time.Millisecond
	usualInterval    = 400 * time.Millisecond
	intervalPerAhead = 10 * time.Millisecond
	intervalPerHead  = 500 * time.Microsecond
	maxInterval      = 30 * time.Second
	// lifeMargin is how much longer than its interval a ticket lasts. It exceeds [wire.Grace].
	lifeMargin = 500 * time.Millisecond
	// maxPolling bounds the attempts in flight that only a timer has prompted, so that
	// other calls never queue behind many.
	maxPolling = 64
	// nearby is the longest round trip for which [wire.Grace] is enough.
	nearby = 50 * time.Millisecond

	// These are the shortest and the longest length of a [reservation].
	firstReserve = 250 * time.Millisecond
	maxReserve   = time.Minute
)

// errHeldHere explains the wait behind a lock that this client has just been granted.
var errHeldHere = &Error{reason: ErrHeld}

// A waiter is a request in its client's wait list.
type waiter = waitlist.Waiter[*request, Error]

// wait gets the lock. If the request may wait, it does so behind this client's other
// goroutines and then in the nodes' queues.
func (r *request) wait() (*Lock, *Error) {
	if err := r.ctx.Err(); err != nil {
		return nil, &Error{ended: err}
	}
	if r.Wait == 0 {
		l, no := r.attempt(r.ctx, place{})
		return l, no.err
	}
	if r.waitsForItself() {
		return nil, &Error{reason: invalid("the context comes from a lock on the same name, so the wait could never end; locks are not reentrant")}
	}
	var deadline time.Time
	if r.Wait <= maxDuration {
		deadline = time.Now().Add(r.Wait)
	}
	mode := r.kind.mode()
	// The waiters in a list share one reason for waiting. "In progress" is true of one claim
	// or tick only, so each of those has a list of its own.
	key := waitlist.Key{Names: strings.Join(r.names, "\x00"), Group: cmp.Or(r.kind.work(), mode.Group()), Exclusive: mode.Exclusive()}
	for {
		w, turn := r.c.waitlists.Join(key, r)
		l, err := r.waitInList(w, turn, deadline)
		switch {
		case l == nil && err != nil && err.ended == nil:
			// The error is final, as for a claim that is done. It may be so for the other
			// waiters too, so all of them get to ask.
			w.LeaveWithAll()
		case l == nil:
			w.Leave(nil)
		case l.series == nil: // a series keeps its waiter until it ends
			w.Leave(errHeldHere)
		}
		// Until it has left, the waiter can be passed a lock, even as it gives up.
		if l = cmp.Or(l, r.inherit()); l != nil {
			return l, nil
		} else if err != nil {
			return r.stopWaiting(err, w.Reason())
		}
	}
}

// waitsForItself reports whether the request's context derives from locks of this client that
// keep the request out. Such a wait cannot succeed, because the context ends when they do.
func (r *request) waitsForItself() bool {
	var beside []*Lock
	mode := r.kind.mode()
	for l := range enclosingLocks(r.ctx) {
		shares := slices.ContainsFunc(r.names, func(name string) bool {
			_, found := slices.BinarySearch(l.r.names, name)
			return found
		})
		if l.r.c != r.c || !shares || l.ended() != nil || slices.Contains(beside, l) {
			continue
		}
		if beside = append(beside, l); mode.Exclusive() || l.r.kind.mode().Group() != mode.Group() || len(beside) == mode.Permits {
			return r.ctx.Done() != nil
		}
	}
	return false
}

// waitInList waits for the waiter's turn, and then for the lock. It returns neither a lock
// nor an error if another goroutine has passed one to the request.
func (r *request) waitInList(w *waiter, turn bool, deadline time.Time) (l *Lock, err *Error) {
	c, ctx := r.c, r.ctx
	// A first attempt without a ticket takes the script's fast path if the name is free. If
	// the name is likely to be held, that attempt would be wasted.
	var no refusal
	if turn && !w.Contended() {
		if l, no = r.attempt(ctx, place{waiter: w}); no.next != mayWait {
			return l, no.err
		}
	}
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}

	for {
		if turn {
			if p := r.newPlace(w); w.Refused(no.err, p.ticket) {
				return r.queue(ctx, p)
			}
		}
		if stop := sleep(ctx, c.closing, wire.Forever, w.Signal()); stop != nil || r.inherited != nil {
			return nil, stop
		}
		if p := r.newPlace(w); w.BecomeHead(p.ticket) {
			return r.queue(ctx, p)
		}
		turn = true
		if l, no = r.attempt(ctx, place{waiter: w}); no.next != mayWait {
			return l, no.err
		}
	}
}

// newPlace returns the waiter's place in the nodes' queues. A distant waiter needs its turn
// kept until it has heard of it and has asked.
func (r *request) newPlace(w *waiter) place {
	var extra time.Duration
	if roundTrip := r.c.farthest(); roundTrip > nearby {
		extra = 2 * roundTrip
	}
	ticket := wire.Ticket{Began: r.began, Client: r.c.config.Client, ExtraGrace: extra, Metadata: r.Metadata, Mode: r.kind.mode()}
	return place{waiter: w, ticket: ticket.String(), life: lifeMargin + 2*extra}
}

// stopWaiting ends a wait that stop has cut short, with last as the reason for it. If the wait
// ran out before the nodes had answered any waiter in its list, there is no reason to give. It
// then makes one whole attempt, as a wait of 0 does.
func (r *request) stopWaiting(stop, last *Error) (*Lock, *Error) {
	if last == nil && stop.reason == nil && r.ctx.Err() == nil {
		l, no := r.attempt(r.ctx, place{})
		if no.next != mayWait {
			return l, no.err.after(nil)
		}
		last = no.err
	}
	return nil, stop.after(last)
}

// queue holds a ticket on the nodes until the lock is granted. It makes an attempt
// when a node says that its turn has come, and on a timer, which covers expiry,
// foreign holders and lost messages.
func (r *request) queue(ctx context.Context, p place) (*Lock, *Error) {
	c, w, ticket, margin := r.c, p.waiter, p.ticket, p.life
	p.wake = w.Signal()
	var granted *node.Footprint
	withdraw := func() { c.broadcast(wire.Op{Verb: wire.Withdraw, Keys: r.keys, Ticket: ticket}, granted) }
	defer withdraw()

	var reserve reservation
	ahead, woken := 0, true
	for {
		// When the waiter gives up its places on the free names, those behind it there must
		// be woken, which a withdrawal does. The attempt then restores its other places.
		reserved := !p.yieldFreeNames
		if p.yieldFreeNames = len(r.names) > 1 && reserve.over(); p.yieldFreeNames && reserved {
			withdraw()
		}
		crowd := min(intervalPerHead*time.Duration(c.waitlists.Heads()), maxInterval)
		interval := min(max(usualInterval, intervalPerAhead*time.Duration(ahead), crowd), maxInterval)
		p.life = interval + margin
		l, no := r.poll(ctx, p, woken)
		// A grant uses the ticket up, so the nodes that granted need no withdrawal,
		// except that it is what wakes the next reader or permit.
		if l != nil && r.kind.mode().Exclusive() {
			granted = l.footprint
		}
		if no.next != mayWait {
			return l, no.err
		}
		w.Refused(no.err, ticket)

		pause, wake := jitter(2*pollStep), p.wake
		if no.votes != nil {
			refusals := no.votes.Refusals()
			pause, ahead = nextPoll(refusals, interval)
			reserve.note(refusals)
		} else {
			// A waiter that cannot win must not hold up those that can.
			withdraw()
			wake = nil
		}
		if crowd > pollStep {
			pause = max(pause, jitter(crowd))
		}
		due := time.Now().Add(pause)
		if err := sleep(ctx, c.closing, pause, wake); err != nil {
			return nil, err
		}
		woken = time.Now().Before(due)
	}
}

// poll makes a waiter's attempt. It first drops any wake-up that is pending, since this
// attempt does what that asks for.
func (r *request) poll(ctx context.Context, p place, woken bool) (*Lock, refusal) {
	if !woken {
		if err := r.c.polling.Acquire(ctx, 1); err != nil {
			return nil, refusal{err: &Error{ended: err}}
		}
		defer r.c.polling.Release(1)
	}
	select {
	case <-p.wake:
	default:
	}
	return r.attempt(ctx, p)
}

// nextPoll returns when to ask again if no message comes, and how many waiters are ahead.
func nextPoll(refusals []*wire.Detail, interval time.Duration) (pause time.Duration, ahead int) {
	soonest := wire.Forever
	for _, refusal := range refusals {
		ahead = max(ahead, refusal.Ahead)
		// Only the first two waiters ask again just as the holder would expire, so that an
		// expiry causes no stampede. Unless there is a crowd, any waiter does so just as the
		// ticket in its way would lapse, because that ticket's owner may be dead.
		if refusal.Ahead <= 1 || refusal.Rival == "" && interval == usualInterval {
			soonest = min(soonest, max(refusal.RetryIn, 0)+time.Millisecond)
		}
	}
	return min(soonest, jitter(min(pollStep*time.Duration(ahead+1), interval))), ahead
}

// jitter returns between three quarters of d and d.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// A reservation is the time for which a waiter for several names keeps its place
// on the free ones. Without one it would starve; with an endless one it would
// deadlock a holder of one name that wants another. So it yields them when one
// holder outlasts the reservation, and reserves for twice as long each time that
// this has let another holder in before it.
type reservation struct {
	rival  string
	length time.Duration
	ends   time.Time
}

func (r *reservation) over() bool { return r.length > 0 && passed(r.ends) }

// note takes in the refusals of an attempt.
func (r *reservation) note(refusals []*wire.Detail) {
	rival := ""
	for _, refusal := range refusals {
		if refusal.Rival == r.rival && r.length > 0 {
			return
		}
		rival = max(rival, refusal.Rival)
	}
	if r.length == 0 || r.over() {
		r.length = min(max(2*r.length, firstReserve), maxReserve)
	}
	r.rival, r.ends = rival, time.Now().Add(r.length)
}
