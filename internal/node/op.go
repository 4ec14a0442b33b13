package node

import (
	"sync/atomic"
	"time"
)

// Verb says what an Op does. Every verb is harmless when repeated.
type Verb byte

// The verbs, by the letters under which the script defines them.
const (
	Acquire  Verb = 'a' // take the keys for TTL and propose the value's token
	Stamp    Verb = 's' // give held keys the value's token
	Renew    Verb = 'n' // make held keys last at least TTL
	Plant    Verb = 'p' // Renew, also taking keys that are free
	Release  Verb = 'r' // free the keys, at once or at KeepUntil
	Revoke   Verb = 'v' // free another's keys and refuse its renewals for TTL
	Withdraw Verb = 'w' // take Ticket out of the keys' queues
	Commit   Verb = 'c' // write Record
	Check    Verb = 'k' // look for Record
	Inspect  Verb = 'i' // list the key's holders
	Probe    Verb = 'o' // report the roster
	resync   Verb = 'y' // refuse this sender's earlier batches for TTL
)

// Op is one operation, sent alike to every node. It must not change once sent.
type Op struct {
	Verb  Verb
	Keys  *Keys
	Value string
	TTL   time.Duration
	// Lease ties together the operations of one attempt and of its lock.
	Lease *Lease
	// Extras is nil for a plain operation.
	Extras *Extras
	// Listener hears each node's reply exactly once.
	Listener Listener
}

// Extras are the parts of an Op that a plain lock does without.
type Extras struct {
	// Ticket is the caller's place in the queues. A refused Acquire takes or keeps
	// it, a granted one uses it up, and a Release restores it.
	Ticket string
	// Aside gives up the place on the keys that the Acquire could have had.
	Aside bool
	// Winner spares a Withdraw the nodes that granted it.
	Winner *Lease
	// Other is the value that Acquire takes over from, or Release hands back to.
	Other string
	// KeepUntil makes Release leave the keys taken until then.
	KeepUntil time.Time
	// Record vetoes an Acquire, and is written by a Release.
	Record *Record
}

// plain reports whether op has one key and no extras.
func (op *Op) plain() bool {
	return op.Keys != nil && len(op.Keys.names) == 1 && op.Extras == nil
}

var noExtras Extras

func (op *Op) extras() *Extras {
	if op.Extras == nil {
		return &noExtras
	}
	return op.Extras
}

func (op *Op) names() []string {
	if op.Keys == nil {
		return nil
	}
	return op.Keys.names
}

func (op *Op) slots() []uint16 {
	if op.Keys == nil {
		return nil
	}
	return op.Keys.slots
}

func (op *Op) stripes() []uint16 {
	if op.Verb != Acquire && op.Verb != Stamp {
		return nil
	}
	return op.Keys.stripes
}

// erases reports whether op makes the unsent calls of its lease pointless.
func (op *Op) erases() bool {
	return op.Verb == Release && op.extras().KeepUntil.IsZero() && op.extras().Other == ""
}

// tidies reports whether op is worth delivering when the client closes.
func (op *Op) tidies() bool {
	return op.Verb == Release || op.Verb == Withdraw || op.Verb == Commit
}

// Record says that a claim or a tick is done.
type Record struct {
	Tick  int64 // in Unix microseconds; 0 for a claim
	Until time.Time
}

// Listener receives replies. Hear must not block, and may call [Node.Send].
type Listener interface {
	Hear(node int, reply Reply)
}

// Lease tracks what one attempt may have left on each node.
type Lease struct {
	// Gaps is set when a node reports the value missing.
	Gaps atomic.Bool
	on   []trace
}

// trace is a lease's state on one node, under that node's mutex.
type trace struct {
	queued  *Call // the latest call, until it is sent
	touches int32 // calls sent that may have written the value
	granted bool  // an acquire has been
	erased  bool  // a release has made earlier calls pointless
}

// NewLease returns a Lease for a set of n nodes.
func NewLease(n int) *Lease { return &Lease{on: make([]trace, n)} }
