package redlock

import (
	"container/list"
	"hash/maphash"
	"strings"
	"sync"
)

// lines queue one client's goroutines that want the same thing, so that only one
// of them, the lead, waits on the nodes.
type lines struct {
	mu      sync.Mutex
	byWish  map[wish]*line
	tickets map[string]*place // the leads
	// busy remembers, by hash, some exclusive wishes whose last call had to wait.
	busy [64]string
}

// A wish is what a line is for. Two sets of names that share one by accident
// merely take turns.
type wish struct{ names, group string }

type line struct {
	wish wish
	// parked holds the places that wait for a turn, in order.
	parked list.List
	// running counts the places that have a turn, the lead included.
	running int
	lead    *place
	// last is the latest refusal, which explains the parked places' wait too.
	last *Error
}

// A place is one call in a line.
type place struct {
	lines  *lines
	line   *line
	parked *list.Element
	ticket string
	// busy says that the lock is likely to be held, and waited that it was.
	busy, waited bool
	// signal brings the place its turn and, once it leads, the nodes' wake-ups.
	signal chan struct{}
}

// join puts r in its line. It reports whether r has a turn at once: the first in
// line does, and so do all readers and permits until one of them is refused.
func (ls *lines) join(r *request) (p *place, turn bool) {
	w := wish{names: strings.Join(r.names, "\x00"), group: r.mode.Group()}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byWish[w]
	if l == nil {
		if ls.byWish == nil {
			ls.byWish, ls.tickets = map[wish]*line{}, map[string]*place{}
		}
		l = &line{wish: w}
		ls.byWish[w] = l
	}
	p = &place{lines: ls, line: l, busy: r.mode.Exclusive() && *ls.memo(w) == w.names}
	if l.running == 0 || !r.mode.Exclusive() && l.lead == nil && l.parked.Len() == 0 {
		l.running++
		return p, true
	}
	p.signal = make(chan struct{}, 1)
	p.parked = l.parked.PushBack(p)
	return p, false
}

func (ls *lines) memo(w wish) *string {
	return &ls.busy[maphash.String(memoSeed, w.names)%uint64(len(ls.busy))]
}

var memoSeed = maphash.MakeSeed()

// takeLead makes a place that has a turn the lead, unless there is one.
func (p *place) takeLead(ticket string) bool {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	return p.takeLeadLocked(ticket)
}

func (p *place) takeLeadLocked(ticket string) bool {
	if p.signal == nil {
		p.signal = make(chan struct{}, 1)
	}
	if p.line.lead == nil {
		p.line.lead, p.ticket, p.lines.tickets[ticket] = p, ticket, p
	}
	return p.line.lead == p
}

// refused notes why the place was refused, and reports whether it leads. If not,
// it has given up its turn and is first among the parked.
func (p *place) refused(err *Error, ticket string) bool {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	l := p.line
	l.last, p.waited = err, err != nil
	if p.takeLeadLocked(ticket) {
		return true
	}
	l.running--
	p.parked = l.parked.PushFront(p)
	return false
}

// reason returns why the line does not move, or nil if that is not yet known.
func (p *place) reason() *Error {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	return p.line.last
}

var errHeldHere = &Error{reason: ErrHeld}

// leave takes the place out of its line and passes the turn on. A reader or
// permit that was granted passes on two, so that a long line of them doubles its
// pace until one is refused.
func (p *place) leave(granted, exclusive bool) {
	ls, l := p.lines, p.line
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.parked != nil {
		l.parked.Remove(p.parked)
		return
	}
	if memo := ls.memo(l.wish); p.waited {
		*memo = l.wish.names
	} else if p.busy {
		*memo = ""
	}
	l.running--
	if l.lead == p {
		l.lead = nil
		delete(ls.tickets, p.ticket)
	}
	turns := 0
	switch {
	case granted && !exclusive:
		turns = 2
	case l.running == 0:
		turns = 1
	}
	if granted {
		l.last = errHeldHere
	}
	for ; turns > 0 && l.parked.Len() > 0; turns-- {
		next, _ := l.parked.Remove(l.parked.Front()).(*place)
		next.parked = nil
		l.running++
		signal(next.signal)
	}
	if l.running == 0 {
		delete(ls.byWish, l.wish)
	}
}

// wake tells the lead with the given ticket to try again, or all leads for "".
func (ls *lines) wake(ticket string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p := ls.tickets[ticket]; p != nil {
		signal(p.signal)
	} else if ticket == "" {
		for _, p := range ls.tickets {
			signal(p.signal)
		}
	}
}
