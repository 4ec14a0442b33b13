package redlock

import (
	"sync/atomic"
	"time"
)

const (
	// driftFloor covers the millisecond resolution of Redis expiries.
	driftFloor = 2 * time.Millisecond
	// timerLead is how much early a lease's timer is set, as timers fire late.
	timerLead = 2 * time.Millisecond
	// maxRetry bounds the pause after a failed renewal.
	maxRetry = 100 * time.Millisecond
)

// clock does the arithmetic of leases.
type clock struct {
	drift  float64
	window time.Duration // 0 turns the restart guard off
	// wall reads the clock that tokens and tickets come from.
	wall func() time.Time
}

// trusted is how much of a span on a node's clock can be relied on by ours.
func (c clock) trusted(span time.Duration) time.Duration {
	return span - time.Duration(float64(span)*c.drift) - driftFloor
}

// settling is how long an attempt's votes count, and so how long a node that
// forgot must wait before it confirms a renewal: by then, no vote that it cast
// and forgot can still help a rival to a majority.
func (c clock) settling() time.Duration { return c.window / 10 }

// votesCount reports whether the votes of an attempt sent at the given time are
// still good.
func (c clock) votesCount(sent time.Time) bool {
	return c.window == 0 || !passed(sent.Add(c.trusted(c.settling())))
}

// earliest returns how early a time on another client's clock may be on ours, or
// the zero time if the guard is off.
func (c clock) earliest(t time.Time) time.Time {
	if c.window == 0 {
		return time.Time{}
	}
	return t.Add(-c.window)
}

// aboveForgotten reports whether a token read from the clock at the given time is
// above any mark that a node with the given memory has lost. Such a mark came from
// a clock that was at most the window ahead.
func (c clock) aboveForgotten(proposed time.Time, memory time.Duration) bool {
	return c.window == 0 || memory > maxDuration || !passed(proposed.Add(memory-c.window))
}

// term is a lease as a majority last confirmed it.
type term struct {
	// sent is from before the confirmation was sent.
	sent time.Time
	// length is how long the nodes keep it from then.
	length time.Duration
	// valid is how long it excludes others from then.
	valid time.Duration
}

// term starts a lease now. It is trusted for no more than the restart window,
// since a node that forgets it sits out for only that long.
func (c clock) term(now time.Time, length time.Duration) term {
	span := length
	if c.window > 0 {
		span = min(span, c.window)
	}
	return term{sent: now, length: length, valid: c.trusted(span)}
}

func (t term) until() time.Time   { return t.sent.Add(t.valid) }
func (t term) expires() time.Time { return t.sent.Add(t.length) }

// alarm is when a timer must fire for the holder to know by until.
func (t term) alarm() time.Time { return t.until().Add(-timerLead) }

// renewAt leaves two thirds of the term for riding out an outage.
func (t term) renewAt() time.Time { return t.sent.Add(t.valid / 3) }

func (t term) retryAt(now time.Time) time.Time { return now.Add(min(t.valid/20, maxRetry)) }

// whole reports whether t is trusted to its end, with no more confirmations.
func (c clock) whole(t term) bool { return c.window == 0 || t.length <= c.window }

// passed reports whether either clock has reached t. The monotonic one stands
// still while the machine is suspended, and the wall clock can be set back.
func passed(t time.Time) bool {
	now := time.Now()
	return !now.Before(t) || !now.Round(0).Before(t.Round(0))
}

// stamps issues numbers that grow strictly and keep up with a clock.
type stamps struct{ last atomic.Int64 }

// next returns a number above all earlier ones, and at least floor.
func (s *stamps) next(floor int64) int64 {
	for {
		last := s.last.Load()
		if next := max(last+1, floor); s.last.CompareAndSwap(last, next) {
			return next
		}
	}
}
