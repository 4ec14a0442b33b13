package redlockgocron

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/tick"
)

// reportEvery bounds each wait for the lead, so that an outage gets reported.
const reportEvery = 10 * time.Second

// ErrNotLeader means that this replica does not lead.
var ErrNotLeader = errors.New("redlock: not the leader")

// Elector is a [gocron.Elector]: all jobs run on the replica that leads. It keeps
// no record of ticks, so a new leader can repeat or miss one; [Scheduler] does not.
type Elector struct {
	resign context.CancelFunc
	done   chan struct{}

	mu    sync.Mutex
	term  context.Context // nil unless it leads
	tasks sync.WaitGroup
}

// NewElector campaigns for the named lock until [Elector.Close]. It returns after
// its first try, so a job that starts at once finds a leader. Only bad arguments
// and a closed client fail it; onError is told of outages and of a lost lead.
func NewElector(client *redlock.Client, name string, onError func(name string, err error), opts ...redlock.LockOption) (*Elector, error) {
	if client == nil || onError == nil {
		return nil, tick.Invalid("the client or the error handler is nil")
	}
	runner := tick.Runner{Client: client, OnError: onError, Options: slices.Clone(opts)}
	ctx, resign := context.WithCancel(context.Background())
	e := &Elector{resign: resign, done: make(chan struct{})}

	var first sync.Once
	tried := make(chan error, 1)
	lead := func(term context.Context) error {
		e.setTerm(term)
		first.Do(func() { tried <- nil })
		<-term.Done()
		e.setTerm(nil) //nolint:staticcheck // nil means no term
		runner.Report(ctx, name, context.Cause(term))
		e.tasks.Wait()
		return term.Err()
	}
	go func() {
		defer close(e.done)
		for wait := time.Duration(0); ctx.Err() == nil; wait = reportEvery {
			err := client.Lead(ctx, name, lead, append(slices.Clip(runner.Options), redlock.WithWait(wait))...)
			if errors.Is(err, redlock.ErrInvalid) || errors.Is(err, redlock.ErrClosed) {
				first.Do(func() { resign(); tried <- err })
				runner.Report(ctx, name, err)
				return
			}
			first.Do(func() { tried <- nil })
			runner.Report(ctx, name, err)
		}
	}()
	if err := <-tried; err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Elector) setTerm(term context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.term = term
}

// enter returns the current term, which is then not resigned until tasks.Done.
func (e *Elector) enter() (context.Context, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.term == nil || e.term.Err() != nil {
		return nil, ErrNotLeader
	}
	e.tasks.Add(1)
	return e.term, nil
}

// IsLeader returns nil while this replica leads, else [ErrNotLeader]. It does no I/O.
func (e *Elector) IsLeader(context.Context) error {
	_, err := e.enter()
	if err == nil {
		e.tasks.Done()
	}
	return err
}

// Task returns a task whose context ends if the lead is lost, the elector closes
// or the scheduler stops. The lead is not resigned until fn returns.
func (e *Elector) Task(fn func(context.Context) error) gocron.Task {
	if fn == nil {
		return nil // which NewJob refuses
	}
	return gocron.NewTask(func(job context.Context) error {
		term, err := e.enter()
		if err != nil {
			return err
		}
		defer e.tasks.Done()
		ctx, cancel := context.WithCancel(term)
		defer cancel()
		defer context.AfterFunc(job, cancel)()
		return fn(ctx)
	})
}

// Close resigns, once the tasks made by [Elector.Task] have returned. It cannot
// see other tasks, so shut the scheduler down first. It can be repeated.
func (e *Elector) Close() {
	e.resign()
	<-e.done
}
