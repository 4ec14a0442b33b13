package redlock

import (
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/redlock/redlock/internal/node"
)

// What the votes of a ballot say beyond its outcome.

// memory returns the shortest memory of the nodes that said yes.
func (b *ballot) memory() time.Duration {
	memory := node.Forever
	for i := range b.votes {
		if v := &b.votes[i]; v.Code == node.Yes || v.Code == node.Behind {
			memory = min(memory, v.Server.Memory)
		}
	}
	return memory
}

// refusals returns the details of the nodes that answered Held.
func (b *ballot) refusals() []*node.Detail {
	var details []*node.Detail
	for i := range b.votes {
		if v := &b.votes[i]; v.Code == node.Held {
			details = append(details, v.Detail)
		}
	}
	return details
}

// rivalTicks counts the refusals by rivals that are after the attempt's own tick,
// and the other refusals.
func (b *ballot) rivalTicks() (same, others int) {
	for _, refusal := range b.refusals() {
		if rival, _ := node.ParseValue(refusal.Rival); rival.Mode.Tick == b.op.Extras.Record.Tick {
			same++
		}
	}
	return same, b.n(node.Held) - same
}

// mixedTicks reports whether a tick was refused both by a rival for the same tick
// and by another.
func (b *ballot) mixedTicks() bool {
	if x := b.op.Extras; x == nil || x.Record == nil || x.Record.Tick == 0 {
		return false
	}
	same, others := b.rivalTicks()
	return same > 0 && others > 0
}

// lostToItsTick reports whether an attempt was refused by a rival for the same
// tick, and not by an earlier run, whose release may still be on its way to a few.
func (b *ballot) lostToItsTick() bool {
	same, others := b.rivalTicks()
	return same > 0 && (same >= others || !b.mayHold(others))
}

// freePermits returns those of k permits, other than the tried ones, that the
// fewest nodes reported taken, provided that a majority may have them free.
func (b *ballot) freePermits(k int, tried []int) []int {
	closed := b.n(node.Failed)
	refusals := slices.DeleteFunc(b.refusals(), func(d *node.Detail) bool { return len(d.Taken) == 0 })
	if closed += b.n(node.Held) - len(refusals); b.blocking(closed) {
		return nil
	}
	taken := make([]int, k)
	for _, permit := range tried {
		taken[permit] = len(b.votes)
	}
	for _, refusal := range refusals {
		for _, permit := range refusal.Taken {
			if permit >= 0 && permit < k {
				taken[permit]++
			}
		}
	}
	var free []int
	fewest := slices.Min(taken)
	for permit, n := range taken {
		if n == fewest && !b.blocking(closed+n) {
			free = append(free, permit)
		}
	}
	return free
}

// roster returns the roster that a probe found, if it found one.
func (b *ballot) roster() node.Roster {
	for i := range b.votes {
		if v := &b.votes[i]; v.Code == node.Yes && v.Roster != "" {
			return v.Roster
		}
	}
	return ""
}

// trouble returns why a node has not voted, or nil if it has.
func (b *ballot) trouble(index int) error {
	switch v, n := &b.votes[index], b.c.nodes[index]; {
	case v.Code == node.Failed:
		return v.Err
	case v.Code != node.Pending:
		return nil
	case n.Down():
		return n.Failure()
	}
	return errSilent
}

// fail returns an error with the given reason and each node's failure. Without
// a reason the ballot was cut short, and the silent nodes are named too.
func (b *ballot) fail(reason error) *Error {
	var nodes *multierror.Error
	for i, n := range b.c.nodes {
		if cause := b.trouble(i); cause != nil && (reason == nil || !errors.Is(cause, errSilent)) {
			nodes = multierror.Append(nodes, &NodeError{Addr: n.Addr(), Err: cause})
			nodes.ErrorFormat = oneLine
		}
	}
	if errors.Is(reason, ErrNoQuorum) && errors.Is(nodes.ErrorOrNil(), node.ErrData) {
		reason = ErrInvalid
	}
	return &Error{reason: reason, nodes: nodes}
}

var errSilent = errors.New("no answer yet")
