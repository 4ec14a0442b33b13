package node

import (
	"errors"
	"fmt"
	"math"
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
	// Aside makes Acquire give up the place on keys that it could have had.
	Aside bool
	// Winner spares a Withdraw the nodes that granted it.
	Winner *Lease
	// Other is the value that Acquire takes over from, or Release hands back to.
	Other string
	// Since is how far back a node must remember for its takeover to count.
	Since time.Time
	// KeepUntil makes Release leave the keys taken until then.
	KeepUntil time.Time
	// Record vetoes an Acquire, and is written by a Release.
	Record *Record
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

// Code is the gist of a Reply.
type Code uint8

// The codes, numbered as in lua/head.lua.
const (
	Pending Code = iota // no reply yet
	Yes
	Behind  // acquired, but the token was not above Mark
	Held    // somebody else has a key, or is ahead in its queue
	Missing // the value is not there, on a node that did not forget
	Done    // the record exists
	Revoked // the value was revoked
	Skipped // a release was not sent, as nothing had reached the node
	Failed  // see Err

	forgot // becomes Failed
	data   // becomes Failed
)

// Reply is a node's answer to an Op.
type Reply struct {
	Code Code
	// Server is who answered. It is nil for some failures and for releases.
	Server *Server
	// Detail is set for Behind, Held and Failed, and for Inspect and Probe.
	*Detail
}

// Detail is the rest of a Reply.
type Detail struct {
	Err error

	Mark int64

	// Rival is the start of the oldest value in the way; empty for a ticket.
	Rival string
	// RetryIn is when the rival would end by itself.
	RetryIn time.Duration
	// Taken lists the permits in use, if another one could be had.
	Taken []int
	// Ahead counts the tickets before the caller's.
	Ahead int

	Entries []Entry
	Roster  Roster
	Names   []string
}

// Entry is one holder on one node. A foreign value is given as a digest.
type Entry struct {
	Value string
	Left  time.Duration
}

func failure(err error) Reply { return Reply{}.Fail(err) }

// Fail returns a failure from the same server as r.
func (r Reply) Fail(err error) Reply {
	r.Code, r.Detail = Failed, &Detail{Err: err}
	return r
}

// Forever is the Memory of a server that has been there since the founding.
const Forever = time.Duration(math.MaxInt64)

// Server describes the server that ran a batch.
type Server struct {
	// Incarnation changes whenever the server loses data.
	Incarnation string
	// RunID names the process. It is empty where INFO is refused.
	RunID string
	// Memory is how far back the server remembers everything.
	Memory time.Duration
	// Out is set while the server sits out.
	Out *SittingOutError
}

// Is reports whether two replies came from one server.
func (s *Server) Is(other *Server) bool {
	return s.Incarnation == other.Incarnation || s.RunID != "" && s.RunID == other.RunID
}

// SittingOutError is why a node that lost data does not vote.
type SittingOutError struct {
	Cause string
	Left  time.Duration
}

func (e *SittingOutError) Error() string {
	return fmt.Sprintf("sitting out for another %v because it %s", e.Left, e.Cause)
}

// causes words the losses that lua/guard.lua tells apart.
var causes = map[string]string{
	"empty":    "restarted empty, was flushed or is new",
	"replaced": "restarted or failed over, and may have older data",
	"evicted":  "evicted keys",
}

var (
	// ErrData reports a key that holds something other than a lock.
	ErrData = errors.New("the key holds data, not a lock: it is not a string or has no expiry")

	errStopped   = errors.New("not sent: the client is closed")
	errBacklog   = errors.New("not sent: too many operations are waiting for this node")
	errPointless = errors.New("not sent: the lock was released first")
)
