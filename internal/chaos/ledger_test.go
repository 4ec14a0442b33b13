//go:build unix

package chaos

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"
)

// The kinds of hold, and what else the ledger counts.
const (
	exclusive = "exclusive"
	several   = "several names"
	shared    = "shared"
	permit    = "permit"
	resumed   = "resumed"

	written = "writes"
	fenced  = "writes fenced off"
	late    = "holders late to enter"
)

// permits is how many permits a name has.
const permits = 2

// Hold is one grant, as its holder reports it.
type Hold struct {
	Client, Kind string
	Names        []string
	Token        int64
	// Until is on the wall clock, which all processes of a machine share.
	Until time.Time
	// Handle is what a resumed lock came from.
	Handle string

	// ID and Values come from the ledger. A writer has a value for each name.
	ID     int
	Values []int
}

func (h Hold) writes() bool { return h.Kind != shared && h.Kind != permit }

func (h Hold) excludes(other Hold) bool { return h.writes() || h.Kind != other.Kind }

// Parcel is a detached lock on its way to another holder.
type Parcel struct {
	Handle string
	Names  []string
}

// A counter is the fenced resource of one name.
type counter struct {
	value, writes int
	// stamp is the highest token of a writer that has read the value.
	stamp int64
	// inside and latest know only of holders that entered within their lease.
	// latest has the highest token of each kind.
	inside []Hold
	latest map[string]Hold
}

// Ledger keeps the counters, apart from the nodes, and checks every holder. Its
// exported methods are the client processes' remote calls.
type Ledger struct {
	t *testing.T

	mu       sync.Mutex
	counters map[string]*counter
	holds    int
	parcels  []Parcel
	spent    map[string]bool
	counts   map[string]int
	progress map[string]bool
}

func newLedger(t *testing.T) *Ledger {
	l := &Ledger{t: t, counters: map[string]*counter{}, spent: map[string]bool{}, counts: map[string]int{}, progress: map[string]bool{}}
	for _, name := range []string{"a", "b", "pool"} {
		l.counters[name] = &counter{latest: map[string]Hold{}}
	}
	// The last calls of a killed client must not report to a test that has ended.
	t.Cleanup(l.mu.Lock)
	return l
}

func (l *Ledger) count(what string) {
	l.counts[what]++
	l.progress[what] = true
}

// Enter stamps a writer's token on its counters, and then reads them.
func (l *Ledger) Enter(h Hold, entered *Hold) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds++
	h.ID, l.progress[h.Client] = l.holds, true
	l.count(h.Kind)
	if h.Kind == resumed {
		if l.spent[h.Handle] {
			l.t.Errorf("a handle was resumed twice: %+v", h)
		}
		l.spent[h.Handle] = true
	}
	now := time.Now()
	timely := now.Before(h.Until)
	if !timely {
		l.count(late)
	}
	for _, name := range h.Names {
		c := l.counters[name]
		if timely {
			l.admit(c, h, now)
		}
		if h.writes() {
			c.stamp = max(c.stamp, h.Token)
			h.Values = append(h.Values, c.value)
		}
	}
	*entered = h
	return nil
}

// admit checks a holder whose lease is still good against those before it.
func (l *Ledger) admit(c *counter, h Hold, now time.Time) {
	c.inside = slices.DeleteFunc(c.inside, func(other Hold) bool { return !now.Before(other.Until) })
	for _, other := range c.inside {
		if h.excludes(other) {
			l.t.Errorf("two holders: %+v entered during %+v", h, other)
		}
	}
	if c.inside = append(c.inside, h); h.Kind == permit && len(c.inside) > permits {
		l.t.Errorf("more holders than permits: %+v", c.inside)
	}
	for _, earlier := range c.latest {
		if h.excludes(earlier) && h.Token <= earlier.Token {
			l.t.Errorf("token out of order: %+v after %+v", h, earlier)
		}
	}
	if h.Token > c.latest[h.Kind].Token {
		c.latest[h.Kind] = h
	}
}

// Leave writes a writer's values, unless a higher token has been stamped since.
func (l *Ledger) Leave(h Hold, _ *bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, name := range h.Names {
		c := l.counters[name]
		c.inside = slices.DeleteFunc(c.inside, func(other Hold) bool { return other.ID == h.ID })
		switch {
		case !h.writes():
		case h.Token < c.stamp:
			l.count(fenced)
		default:
			l.count(written)
			if c.value, c.writes = h.Values[i], c.writes+1; c.value != c.writes {
				l.t.Errorf("lost update: %q is %d after %d writes, the last by %+v", name, c.value, c.writes, h)
				c.writes = c.value
			}
		}
	}
	return nil
}

// Post queues a handle twice, as a queue that redelivers would.
func (l *Ledger) Post(p Parcel, _ *bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parcels = append(l.parcels, p, p)
	return nil
}

// Collect takes the next handle, if there is one.
func (l *Ledger) Collect(_ bool, p *Parcel) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.parcels) > 0 {
		*p, l.parcels = l.parcels[0], l.parcels[1:]
	}
	return nil
}

// writing reports whether a client has entered as a writer and not yet left.
func (l *Ledger) writing(client string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.counters {
		if slices.ContainsFunc(c.inside, func(h Hold) bool { return h.Client == client && h.writes() }) {
			return true
		}
	}
	return false
}

func (l *Ledger) forgetProgress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.progress)
}

// progressed reports whether a client, or a thing that is counted, has been seen
// since forgetProgress.
func (l *Ledger) progressed(what string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress[what]
}

func (l *Ledger) totals() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	totals := maps.Clone(l.counts)
	totals["acquisitions"] = l.holds
	return totals
}
