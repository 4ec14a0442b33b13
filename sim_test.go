package redlock_test

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// simShortRun is how many histories a plain go test runs. A run at least that
// long must have met everything in simExpected.
const simShortRun = 300

var (
	simHistories = flag.Int("sim.n", simShortRun, "how many histories TestSimulation runs")
	simFirstSeed = flag.Uint64("sim.seed", 1, "the seed of TestSimulation's first history")
	simWire      = flag.Bool("sim.wire", false, "show every script call in a failed history")
)

// simExpected is what a run must have done for its passing to mean something.
var simExpected = []simEvent{
	simTryLock, simLock, simDo, simResume, simClaim, simRunOnce,
	simExclusive, simSeveral, simShared, simPermit, simOverWindow, simUnrenewed,
	simExtended, simLost, simSpent, simDuplicate,
	simDelay, simLoss, simRepeat, simReset, simPartition,
	simFlush, simRestart, simRestore, simEviction, simNodePause, simClientPause, simCrash,
}

// TestSimulation runs the real client and the real scripts in virtual time, under
// faults that stay within the stated limits, and checks the promises.
//
// A seed fixes the setup, the workload and the faults. It does not fix the
// client's own jitter or the order of goroutines within one instant, so a failure
// may need several runs of its seed to show again.
func TestSimulation(t *testing.T) {
	// Every script call leaves a whole Lua interpreter behind as garbage.
	defer debug.SetGCPercent(debug.SetGCPercent(800))

	totals := simTotals{}
	for i := range uint64(*simHistories) {
		simRun(t, *simFirstSeed+i, totals)
	}
	t.Logf("%d histories:\n%v", *simHistories, totals)
	for _, event := range simExpected {
		if want := *simHistories / simShortRun; totals[event] < want {
			t.Errorf("%q happened %d times, want at least %d", event, totals[event], want)
		}
	}
}

// simRun runs one history, and ends the test if it breaks a promise.
func simRun(t *testing.T, seed uint64, totals simTotals) {
	var s *simWorld
	passed := false
	// Deferred, because a goroutine that is left behind makes the bubble panic.
	defer func() {
		if !passed {
			t.Errorf("seed %d failed; rerun: go test -run 'TestSimulation$' -sim.seed=%[1]d -sim.n=1 -sim.wire -count=20 .\n%s",
				seed, s.history())
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		s = simNewWorld(t, seed, totals)
		s.run(simPlots[seed%uint64(len(simPlots))])
	})
	if t.Failed() {
		t.FailNow()
	}
	passed = true
}

// A simEvent is something that a run counts.
type simEvent string

const (
	simTryLock simEvent = "grant by TryLock"
	simLock    simEvent = "grant by Lock"
	simDo      simEvent = "grant by Do"
	simResume  simEvent = "grant by Resume"
	simClaim   simEvent = "grant by Claim"
	simRunOnce simEvent = "grant by RunOnce"

	simExclusive  simEvent = "grant, exclusive"
	simSeveral    simEvent = "grant, several names"
	simShared     simEvent = "grant, shared"
	simPermit     simEvent = "grant, permit"
	simOverWindow simEvent = "grant, TTL over the window"
	simUnrenewed  simEvent = "grant, without renewal"

	simExtended  simEvent = "outcome: extended"
	simLost      simEvent = "outcome: lock lost"
	simSpent     simEvent = "outcome: handle refused"
	simDuplicate simEvent = "outcome: duplicate refused"
	simRanAgain  simEvent = "outcome: ran again, no reachable copy"
	simScript    simEvent = "script calls"

	simDelay       simEvent = "fault: message delayed"
	simLoss        simEvent = "fault: message lost"
	simRepeat      simEvent = "fault: message repeated"
	simReset       simEvent = "fault: connection reset"
	simPartition   simEvent = "fault: partition"
	simFlush       simEvent = "fault: flush"
	simRestart     simEvent = "fault: empty restart"
	simRestore     simEvent = "fault: restart from a snapshot"
	simEviction    simEvent = "fault: eviction"
	simNodePause   simEvent = "fault: node paused"
	simClientPause simEvent = "fault: client paused"
	simCrash       simEvent = "fault: client crashed"
)

type simTotals map[simEvent]int

func (totals simTotals) String() string {
	var text strings.Builder
	for _, event := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(&text, "%9d  %s\n", totals[event], event)
	}
	return text.String()
}
