package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redlock/redlock"
)

var simNames = []string{"a", "b"}

// A simWish is a lock to ask for.
type simWish struct {
	names     []string
	shared    bool
	permits   int
	ttl       time.Duration
	unrenewed bool
}

func (w simWish) String() string {
	return fmt.Sprintf("%v shared=%v permits=%d ttl=%v renews=%v", w.names, w.shared, w.permits, w.ttl, !w.unrenewed)
}

// lease returns the options that Resume and RunOnce take too.
func (w simWish) lease() []redlock.LockOption {
	opts := []redlock.LockOption{redlock.WithTTL(w.ttl), redlock.WithMetadata("")}
	if w.unrenewed {
		opts = append(opts, redlock.WithoutRenewal())
	}
	return opts
}

func (w simWish) options(more ...redlock.LockOption) []redlock.LockOption {
	switch {
	case w.shared:
		more = append(more, redlock.Shared())
	case w.permits > 0:
		more = append(more, redlock.WithPermits(w.permits))
	}
	return append(w.lease(), more...)
}

func (w simWish) overlaps(other simWish) bool {
	return slices.ContainsFunc(w.names, func(name string) bool { return slices.Contains(other.names, name) })
}

// excludes reports whether the two may never be held together.
func (w simWish) excludes(other simWish) bool {
	return w.overlaps(other) && (!w.shared || !other.shared) && (w.permits < 2 || w.permits != other.permits)
}

// A simActor is one goroutine of the workload or of the plot.
type simActor struct {
	*simWorld
	dice simDice
}

func (s *simWorld) spawn(dice simDice, act func(*simActor)) {
	s.actors.Go(func() { act(&simActor{s, dice}) })
}

func (a *simActor) fork(act func(*simActor)) { a.spawn(a.dice.fork(), act) }

func (a *simActor) anyClient() *simClient { return a.client(a.dice.IntN(len(a.clients))) }

// ttl is as often above the restart window as below it.
func (a *simActor) ttl() time.Duration {
	return simPick(a.dice, a.dice.span(simWindow, 0.4, 1), a.dice.span(simMaxTTL, 0.4, 1))
}

// wish returns a lock of any kind that includes the first name.
func (a *simActor) wish() simWish {
	w := simWish{names: simNames[:1], ttl: a.ttl(), unrenewed: a.dice.chance(0.3)}
	switch a.dice.IntN(8) {
	case 0, 1:
		w.permits = simPick(a.dice, 1, 2, 2, 2, 3)
	case 2, 3:
		w.shared = true
	}
	if w.permits == 0 && a.dice.chance(0.3) {
		w.names = simNames
	}
	return w
}

// acquire asks for a lock, for up to wait. It returns nil if it is refused.
func (a *simActor) acquire(c *simClient, w simWish, wait time.Duration) *simHold {
	var l *redlock.Lock
	var err error
	call := simLock
	a.called(c, "asks for %v, waiting %v", w, wait)
	switch ctx := context.Background(); {
	case len(w.names) > 1:
		l, err = c.LockAll(ctx, w.names, w.options(redlock.WithWait(wait))...)
	case wait == 0:
		call = simTryLock
		l, err = c.TryLock(ctx, w.names[0], w.options()...)
	default:
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		l, err = c.Lock(ctx, w.names[0], w.options()...)
	}
	if a.returned(c, "lock", err); err != nil {
		return nil
	}
	return a.granted(call, c, w, l)
}

// lock takes a lock in one way or another, uses it and lets go.
func (a *simActor) lock(c *simClient, w simWish) {
	wait := simPick(a.dice, 0, a.dice.span(simWindow, 0.05, 0.6))
	if len(w.names) == 1 && a.dice.chance(0.25) {
		a.do(c, w, wait)
	} else if h := a.acquire(c, w, wait); h != nil {
		a.use(h)
		if a.dice.chance(0.2) {
			a.handOff(h)
		}
		a.unlock(h)
	}
}

func (a *simActor) do(c *simClient, w simWish, wait time.Duration) {
	a.called(c, "calls Do for %v, waiting %v", w, wait)
	_, _ = a.callback(simDo, c, w, func(fn func(context.Context) error) error {
		return c.Do(context.Background(), w.names[0], fn, w.options(redlock.WithWait(wait))...)
	})
}

// callback makes a call that uses its lock in a function. It returns the hold, if
// that function ran.
func (a *simActor) callback(kind simEvent, c *simClient, w simWish, call func(func(context.Context) error) error) (h *simHold, err error) {
	lost := false
	err = call(func(ctx context.Context) error {
		h = a.granted(kind, c, w, redlock.FromContext(ctx))
		a.use(h)
		lost = a.letGo(h)
		return nil
	})
	a.returned(c, "callback", err)
	a.checkStaysLost(h, lost, err)
	return h, err
}

// use holds a lock for a while, and may extend it or draw a fault upon it.
func (a *simActor) use(h *simHold) {
	work := a.dice.span(simWindow, 0.01, 0.1)
	if a.dice.chance(0.25) {
		a.locked(func() { a.strike(a.dice, h.client) })
		work = a.dice.span(simWindow, 0.1, 1.2)
	}
	h.client.sleep(h.lock.Context(), work)
	if h.over() || a.dice.chance(0.15) {
		lost := h.over()
		err := h.lock.Extend(context.Background(), a.ttl())
		a.extended(h, lost, err)
		h.client.sleep(h.lock.Context(), work)
	}
}

func (a *simActor) unlock(h *simHold) {
	if !h.detached {
		lost := a.letGo(h)
		err := h.lock.Unlock(context.Background())
		a.returned(h.client, "unlock", err)
		a.checkStaysLost(h, lost, err)
	}
}

// detach returns a handle for the lock, if it can.
func (a *simActor) detach(h *simHold, ttl time.Duration) (handle string, ok bool) {
	lost := a.letGo(h)
	handle, err := h.lock.Detach(context.Background(), ttl)
	a.extended(h, lost, err)
	if h.detached = err == nil; h.detached {
		a.called(h.client, "has detached %v for %v", h, ttl)
	}
	return handle, h.detached
}

// handOff detaches a lock and delivers the handle more than once, as a job queue may.
func (a *simActor) handOff(h *simHold) {
	ttl := a.ttl()
	if handle, ok := a.detach(h, ttl); ok {
		for range 2 + a.dice.IntN(2) {
			a.fork(func(a *simActor) {
				time.Sleep(simPick(a.dice, 0, a.dice.span(ttl, 0, 1.1)))
				if heir := a.resume(a.anyClient(), h, handle); heir != nil {
					a.use(heir)
					a.unlock(heir)
				}
			})
		}
	}
}

func (a *simActor) resume(c *simClient, from *simHold, handle string) *simHold {
	a.called(c, "resumes %v", from)
	l, err := c.Resume(context.Background(), handle, from.lease()...)
	if a.returned(c, "resume", err); err != nil {
		if errors.Is(err, redlock.ErrLost) {
			a.locked(func() { a.totals[simSpent]++ })
		}
		return nil
	}
	h := a.granted(simResume, c, from.simWish, l)
	a.checkResumed(from, h)
	return h
}

// claim claims the nth key, for longer than any history.
func (a *simActor) claim(c *simClient, n int) {
	key := "key" + strconv.Itoa(n)
	w := simWish{names: []string{key}}
	a.once(simClaim, c, w, simRecord{"claim:" + key, "0"}, func(fn func(context.Context) error) error {
		return c.Claim(context.Background(), key, time.Hour, fn)
	})
}

// tick runs the nth tick of a job, of which there are two in a window.
func (a *simActor) tick(c *simClient, n int) {
	w := simWish{names: []string{"job"}, ttl: a.ttl()}
	tick := a.start.Add(time.Duration(n) * simWindow / 2)
	wait := redlock.WithWait(simPick(a.dice, 0, simWindow/4))
	record := simRecord{"ticks:job", strconv.FormatInt(tick.UnixMicro(), 10)}
	a.once(simRunOnce, c, w, record, func(fn func(context.Context) error) error {
		return c.RunOnce(context.Background(), "job", tick, fn, w.options(wait)...)
	})
}

func (a *simActor) once(kind simEvent, c *simClient, w simWish, record simRecord, call func(func(context.Context) error) error) {
	a.called(c, "wants to run %v", record)
	run := a.beginRun(kind, record)
	h, err := a.callback(kind, c, w, func(fn func(context.Context) error) error {
		return call(func(ctx context.Context) error {
			a.startRun(run, c)
			return fn(ctx)
		})
	})
	a.endRun(run, h, err)
}
