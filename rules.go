package redlock

import "github.com/redlock/redlock/internal/node"

// progress is what a rule makes of the votes so far.
type progress int

const (
	undecided progress = iota
	enough             // more votes would be welcome, but are not worth a timeout
	decided
)

// A rule says when a ballot is over. It always is once every node has replied.
type rule func(*ballot) progress

func decidedIf(condition bool) progress {
	if condition {
		return decided
	}
	return undecided
}

// untilMajority ends a ballot when a majority has said yes or no longer can.
func untilMajority(b *ballot) progress {
	return decidedIf(b.won() || !b.majority(b.yes()+b.n(node.Pending)))
}

// untilGrant ends an attempt. A refusal waits until a majority has voted, so
// that "held" and "no quorum" are never confused.
func untilGrant(b *ballot) progress {
	switch {
	case b.won() || b.n(node.Done) > 0 || b.hopeless():
		return decided
	case !b.quorate() || b.majority(b.yes()+b.awaited()):
		return undecided
	case b.mixedTicks():
		return untilHeard(b) // only the other nodes can tell which tick is running
	}
	return decided
}

// untilUntied is untilGrant for an attempt that asks again. What still looks like
// a tie may be a younger rival that has won with the votes of the slowest nodes.
func untilUntied(b *ballot) progress {
	progress := untilGrant(b)
	if progress == decided && !b.won() && b.n(node.Done) == 0 && b.tied() {
		return untilHeard(b)
	}
	return progress
}

// untilRenewed ends a renewal.
func untilRenewed(b *ballot) progress {
	switch {
	case b.won() || b.gone() || b.hopeless():
		return decided
	case b.replantable():
		return enough
	}
	return undecided
}

// untilReleased ends a release. It prefers a majority of real releases, after
// which the name is free even to a rival that reaches only a majority.
func untilReleased(b *ballot) progress {
	if b.won() || b.gone() {
		return decided
	}
	return untilHeard(b)
}

// untilHeard hears a majority, and the other live nodes if they are prompt.
func untilHeard(b *ballot) progress {
	switch {
	case b.hopeless() || b.quorate() && b.awaited() == 0:
		return decided
	case b.quorate():
		return enough
	}
	return undecided
}

// untilVeto hears every node, unless one has the record.
func untilVeto(b *ballot) progress { return decidedIf(b.n(node.Done) > 0) }

// untilRoster hears every node, unless one knows the roster.
func untilRoster(b *ballot) progress {
	return decidedIf(b.roster() != "" || b.c.clock.window == 0 && b.won())
}

// untilAll hears every node.
func untilAll(*ballot) progress { return undecided }
