package node

import (
	"strings"
	"time"
)

// command encodes script calls, reusing its buffers.
//
//	KEYS  sender, queue count, each operation's keys, marker
//	ARGV  sequence, number of plain releases, their values, window, roster,
//	      number of stripes, the stripes, then for each other operation:
//	        ms, value                   a plain acquire
//	        "", value, ms, verb         any other plain operation
//	        "", value, ms, VERB, number of keys, number of stripes, ticket,
//	          aside, other, record, record ms
//
// Plain releases go first, to share one MGET and one DEL. Running a release
// early is harmless: what it would overtake of its own lease is never sent.
//
// The reply is identity, memory, cause, and then, for each operation whose
// answer is not a plain yes, a list of its code, its details and its position.
// If there are none and the server has forgotten nothing, it is the identity
// alone, which is empty if plain releases were all that there was to do.
type command struct {
	// Arguments are pointers, which unlike strings and numbers can be put in an
	// interface without allocating.
	args     []any
	ms       []int64
	ordered  []*Call
	sequence int64
	window   int64
}

// verbLetters holds each verb's letter in lower and in upper case.
var verbLetters = func() (letters ['z' + 1][2]string) {
	for v := 'a'; v <= 'z'; v++ {
		letters[v] = [2]string{string(v), strings.ToUpper(string(v))}
	}
	return letters
}()

// encode fills c.args with an EVALSHA of the calls, and c.ordered with the calls
// in the order in which the script numbers them. A nil roster is sent as empty.
func (c *command) encode(calls []*Call, sender, roster *string) {
	c.ordered = c.ordered[:0]
	for _, call := range calls {
		if call.op.Verb == Release && call.op.plain() {
			c.ordered = append(c.ordered, call)
		}
	}
	releases := len(c.ordered)
	for _, call := range calls {
		if call.op.Verb != Release || !call.op.plain() {
			c.ordered = append(c.ordered, call)
		}
	}

	args := c.args[:0]
	args = append(args, "evalsha", &scriptHash, nil, sender, &queuesKey)
	stripes := 0
	for _, call := range c.ordered {
		names := call.op.names()
		for i := range names {
			args = append(args, &names[i])
		}
		stripes += len(call.op.stripes())
	}
	args = append(args, &markerKey)
	args[2] = len(args) - 3

	args = append(args, &c.sequence, releases)
	for _, call := range c.ordered[:releases] {
		args = append(args, &call.op.Value)
	}
	args = append(args, &c.window, roster, stripes)
	for _, call := range c.ordered[releases:] {
		stripes := call.op.stripes()
		for i := range stripes {
			args = append(args, &stripes[i])
		}
	}
	c.ms = c.ms[:0]
	for _, call := range c.ordered[releases:] {
		args = c.appendOp(args, call.op)
	}
	c.args = args
}

func (c *command) appendOp(args []any, op *Op) []any {
	ttl, x := op.TTL, op.extras()
	if !x.KeepUntil.IsZero() {
		ttl = time.Until(x.KeepUntil)
	}
	c.ms = append(c.ms, millis(ttl))
	ms := &c.ms[len(c.ms)-1]
	switch {
	case op.plain() && op.Verb == Acquire:
		return append(args, ms, &op.Value)
	case op.plain():
		return append(args, "", &op.Value, ms, &verbLetters[op.Verb][0])
	}
	args = append(args, "", &op.Value, ms, &verbLetters[op.Verb][1],
		len(op.names()), len(op.stripes()), &x.Ticket, x.Aside, &x.Other)
	if x.Record == nil {
		return append(args, "", 0)
	}
	return append(args, &x.Record.Tick, millis(time.Until(x.Record.Until)))
}

// reset lets go of the operations, so that an idle lane keeps none alive.
func (c *command) reset() {
	clear(c.args)
	clear(c.ordered)
}
