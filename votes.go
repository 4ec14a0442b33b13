package redlock

import (
	"slices"
	"time"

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

// runs reports whether the rivals that refused an attempt are after the same
// tick, leaving aside a straggler from an earlier one.
func (b *ballot) runs(tick int64) bool {
	same, refusals := 0, b.refusals()
	for _, refusal := range refusals {
		if rival, _ := node.ParseValue(refusal.Rival); rival.Mode.Tick == tick {
			same++
		}
	}
	return 2*same >= len(refusals)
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
