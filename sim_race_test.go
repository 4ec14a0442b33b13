//go:build race

package redlock_test

// Under the race detector a history takes ten times as long.
func init() { *simHistories = simShortRun / 10 }
