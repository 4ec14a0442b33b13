package redlock_test

import (
	"math/rand/v2"
	"time"
)

// simDice are one goroutine's or one link's random numbers. Each has its own, so
// that a change in scheduling does not change everybody's throws.
type simDice struct{ *rand.Rand }

func simNewDice(seed uint64) simDice { return simDice{rand.New(rand.NewPCG(seed, 0))} }

func (d simDice) fork() simDice { return simNewDice(d.Uint64()) }

func (d simDice) chance(p float64) bool { return d.Float64() < p }

// span returns between least and most times unit.
func (d simDice) span(unit time.Duration, least, most float64) time.Duration {
	return simScale(unit, least+d.Float64()*(most-least)).Round(time.Microsecond)
}

func simScale(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) * factor)
}

func simPick[T any](d simDice, choices ...T) T { return choices[d.IntN(len(choices))] }

func simShuffled[T any](d simDice, items []T) []T {
	shuffled := make([]T, len(items))
	for i, j := range d.Perm(len(items)) {
		shuffled[i] = items[j]
	}
	return shuffled
}
