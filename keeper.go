package redlock

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/node"
)

// maxRenewing bounds the renewals in flight, so that many locks falling due
// together do not overflow the nodes' queues.
const maxRenewing = 4096

// keeper is the one goroutine that times the renewals and ends of all of a
// client's locks. It never waits for a node. A lock's mutex comes before its own.
type keeper struct {
	mu      sync.Mutex
	locks   schedule // every lock that has not ended
	alarm   time.Time
	stopped bool

	poke     chan struct{}
	renewing atomic.Int32
}

func (k *keeper) start(closing context.Context, group *errgroup.Group) {
	k.poke = make(chan struct{}, 1)
	group.Go(func() error {
		k.run(closing)
		return nil
	})
}

func (k *keeper) run(closing context.Context) {
	timer := time.NewTimer(node.Forever)
	defer timer.Stop()
	renewed := func() {
		if k.renewing.Add(-1) == maxRenewing/2 {
			signal(k.poke)
		}
	}

	var due []*Lock
	for closing.Err() == nil {
		l, sleep := k.next()
		switch {
		case l != nil:
			if l.wake() {
				due = append(due, l)
			}
		case len(due) > 0 && k.renewing.Load() < maxRenewing:
			k.renewing.Add(1)
			due[0].renew(node.Renew, renewed)
			due[0], due = nil, due[1:]
		default:
			timer.Reset(sleep)
			select {
			case <-timer.C:
			case <-k.poke:
			case <-closing.Done():
			}
		}
	}
}

// next returns a lock that is due, or else how long it is until one will be. The
// lock stays in the schedule, last, until it sets its next time.
func (k *keeper) next() (*Lock, time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	never := now.Add(2 * maxDuration)
	k.alarm = never
	if len(k.locks) > 0 {
		k.alarm = k.locks[0].due
	}
	if k.alarm.After(now) {
		return nil, k.alarm.Sub(now)
	}
	l := k.locks[0]
	l.due = never
	heap.Fix(&k.locks, 0)
	return l, 0
}

// schedule sets when l is next woken. It reports false once the client is closed.
func (k *keeper) schedule(l *Lock, due time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped {
		return false
	}
	if l.due = due; l.index < 0 {
		heap.Push(&k.locks, l)
	} else {
		heap.Fix(&k.locks, l.index)
	}
	if due.Before(k.alarm) {
		k.alarm = due
		signal(k.poke)
	}
	return true
}

func (k *keeper) forget(l *Lock) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.index >= 0 {
		heap.Remove(&k.locks, l.index)
	}
}

// held returns the locks that have not ended.
func (k *keeper) held() []*Lock {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.locks)
}

// stop refuses further locks, and returns those that have not ended.
func (k *keeper) stop() []*Lock {
	k.mu.Lock()
	k.stopped = true
	k.mu.Unlock()
	return k.held()
}

// signal leaves a signal in a channel of capacity 1, unless there is one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// schedule is a [heap.Interface] of locks by due time.
type schedule []*Lock

func (s *schedule) Len() int           { return len(*s) }
func (s *schedule) Less(i, j int) bool { return (*s)[i].due.Before((*s)[j].due) }

func (s *schedule) Swap(i, j int) {
	locks := *s
	locks[i], locks[j] = locks[j], locks[i]
	locks[i].index, locks[j].index = i, j
}

func (s *schedule) Push(x any) {
	l, _ := x.(*Lock)
	l.index = len(*s)
	*s = append(*s, l)
}

func (s *schedule) Pop() any {
	last := len(*s) - 1
	l := (*s)[last]
	(*s)[last], *s, l.index = nil, (*s)[:last], -1
	return l
}
