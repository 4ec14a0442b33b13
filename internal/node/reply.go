package node

import (
	"errors"
	"fmt"
	"math"
	"time"
)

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
	Skipped // a release had nothing to free for the next holder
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
