package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// once is a command that go-redis does not send again. Its retries would hold a
// lane for seconds, and hide from a release that it has run before.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// exchange runs the calls on the server and leaves each one's reply in it. After
// an error, any of them may have run.
func (l *lane) exchange(calls []*Call) (*Server, error) {
	n, c := l.node, &l.command
	c.sequence = n.sequence.Add(1)
	c.encode(calls, &n.sender, (*string)(n.config.Roster.Load()))
	defer c.reset()

	reply, err := l.process()
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		c.args[0], c.args[1] = "eval", &script
		reply, err = l.process()
	}
	switch {
	case err == nil:
		return c.decode(reply)
	case redis.HasErrorPrefix(err, "NOPERM") && calls[0].op.Keys != nil:
		return l.isolate(calls, err)
	}
	return nil, n.explain(err)
}

// isolate finds the calls that an ACL forbids, so that they fail alone.
func (l *lane) isolate(calls []*Call, err error) (*Server, error) {
	if len(calls) == 1 {
		calls[0].reply = failure(err)
		return nil, nil //nolint:nilnil // the node is well, and was not looked at
	}
	if _, err := l.exchange(calls[:len(calls)/2]); err != nil {
		return nil, err
	}
	return l.exchange(calls[len(calls)/2:])
}

// process sends the encoded command.
func (l *lane) process() (any, error) {
	n := l.node
	if l.watchdog == nil {
		l.watchdog = l.newWatchdog()
	}
	w := l.watchdog
	w.timer.Reset(n.config.Timeout)
	cmd := redis.NewCmd(w.ctx, l.command.args...)
	err := n.rdb.Process(w.ctx, once{cmd})
	if !w.timer.Stop() || w.ctx.Err() != nil {
		w.retired.Store(true)
		w.timer.Stop()
		l.watchdog = nil
	}
	return cmd.Val(), err
}

// A watchdog holds a lane to the timeout. It is reused until it has fired, which
// is much cheaper than a deadline for each batch.
type watchdog struct {
	ctx     context.Context
	timer   *time.Timer
	retired atomic.Bool
}

// newWatchdog returns a stopped watchdog. A borrowed client's dialer or hooks can
// block whatever the context and the socket's deadline say, so it answers the
// waiting calls itself, for as long as the lane is stuck.
func (l *lane) newWatchdog() *watchdog {
	n := l.node
	ctx, cancel := context.WithCancel(n.ctx)
	w := &watchdog{ctx: ctx}
	w.timer = time.AfterFunc(Forever, func() {
		cancel()
		var settled []verdict
		n.mu.Lock()
		if !w.retired.Load() && n.ctx.Err() == nil {
			late := timeoutError(n.config.Timeout)
			for _, call := range l.batch {
				settled = call.settle(failure(late), settled)
			}
			settled = n.noteFailure(nil, late, settled)
			w.timer.Reset(n.config.Timeout)
		}
		n.mu.Unlock()
		n.answer(settled)
	})
	return w
}
