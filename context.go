package redlock

import "context"

// Context returns a context that ends when the lock does, and by [Lock.Until] at
// the latest, so before anybody else can be granted. [context.Cause] says why: an
// error that matches [ErrLost] or [ErrClosed], or after Unlock or Detach one that
// matches [context.Canceled].
//
// Its Err method reads the clock, and so is right even just after the process
// was paused. It has the values of the context that the lock was taken with, but
// not its cancellation.
func (l *Lock) Context() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx == nil {
		l.ctx = l.deriveLocked(context.WithoutCancel(l.r.ctx))
	}
	return l.ctx
}

// FromContext returns the lock that a callback runs under, or that ctx derives
// from by way of [Lock.Context]. It returns nil if there is none.
func FromContext(ctx context.Context) *Lock {
	if ctx == nil {
		return nil
	}
	l, _ := ctx.Value(lockKey{}).(*Lock)
	return l
}

// derive returns a context that ends when parent or the lock does.
func (l *Lock) derive(parent context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deriveLocked(parent)
}

func (l *Lock) deriveLocked(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	if l.cause != nil {
		cancel(l.cause)
	} else {
		l.cancels = append(l.cancels, cancel)
	}
	return &lockContext{Context: ctx, lock: l, parent: parent}
}

type lockKey struct{}

type lockContext struct {
	context.Context
	lock   *Lock
	parent context.Context
}

func (c *lockContext) Err() error {
	if c.Context.Err() == nil {
		// Asking is what makes a lock read the clock, also an enclosing one.
		_, _ = c.lock.ended(), c.parent.Err()
	}
	return c.Context.Err()
}

func (c *lockContext) Value(key any) any {
	if key == (lockKey{}) {
		return c.lock
	}
	return c.Context.Value(key)
}
