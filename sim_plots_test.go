package redlock_test

import "time"

// simPlots are the shapes that a history can have, taken in turn. Random faults
// seldom line up as the restart rules fear, so most plots line some up, and leave
// the kinds of lock, the times and the rest to chance.
var simPlots = []func(*simActor){
	(*simActor).melee, (*simActor).siege, (*simActor).ambush, (*simActor).relay,
	(*simActor).melee, (*simActor).siege, (*simActor).ambush, (*simActor).encore,
	(*simActor).melee, (*simActor).redelivery, (*simActor).sleeper,
}

// simForever outlasts every plot.
const simForever = 10 * simWindow

// melee has all clients call at random, while faults strike at random.
func (a *simActor) melee() {
	a.locked(func() { a.noise = simPick(a.dice, 0, 0.02, 0.08) })
	// With a favourite, calls of one kind meet often enough to share or to clash.
	wish := a.wish()
	favourite := simPick(a.dice,
		func(a *simActor, c *simClient) { a.lock(c, wish) },
		func(a *simActor, c *simClient) { a.lock(c, simWish{names: simNames[:1], permits: 2, ttl: a.ttl()}) },
		func(a *simActor, c *simClient) { a.lock(c, simWish{names: simNames[1:], ttl: a.ttl()}) },
		func(a *simActor, c *simClient) { a.claim(c, a.dice.IntN(2)) },
		func(a *simActor, c *simClient) { a.tick(c, a.dice.IntN(1+int(2*time.Since(a.start)/simWindow))) },
	)
	for worker := range 4 {
		a.fork(func(a *simActor) {
			for range 2 {
				time.Sleep(simPick(a.dice, 0, a.dice.span(simWindow, 0, 0.7)))
				if c := a.client(worker % len(a.clients)); a.dice.chance(0.6) {
					favourite(a, c)
				} else {
					a.lock(c, a.wish())
				}
			}
		})
	}
	for range 1 + a.dice.IntN(3) {
		time.Sleep(a.dice.span(simWindow, 0, 0.4))
		c := a.anyClient()
		a.locked(func() { a.strike(a.dice, c) })
	}
}

// A simCast gives the clients and nodes of a plot their parts. The first client's
// bare majority and the second's have only the pivot in common.
type simCast struct {
	first, second *simClient
	pivot         *simNode
	// firsts and seconds are the rest of the two majorities.
	firsts, seconds []*simNode
}

// cast founds the set and hands out the parts. The anchor is among the firsts.
func (a *simActor) cast() simCast {
	nodes := append([]*simNode{a.nodes[simAnchor]}, simShuffled(a.dice, a.nodes[simAnchor+1:])...)
	middle := a.majority() - 1
	cast := simCast{first: a.client(0), second: a.client(1), pivot: nodes[middle], firsts: nodes[:middle], seconds: nodes[middle+1:]}
	for _, c := range []*simClient{cast.first, cast.second} {
		a.touch(c, simWish{names: simNames, ttl: simWindow}, simWindow)
	}
	a.locked(func() {
		a.snapshot()
		a.cut(cast.first, simForever, cast.seconds...)
	})
	return cast
}

// touch takes a lock and lets go at once.
func (a *simActor) touch(c *simClient, w simWish, wait time.Duration) {
	if h := a.acquire(c, w, wait); h != nil {
		a.unlock(h)
	}
}

// rivals returns two wishes that exclude each other.
func (a *simActor) rivals() (simWish, simWish) {
	for {
		if one, other := a.wish(), a.wish(); one.excludes(other) {
			return one, other
		}
	}
}

// heal ends the cuts of a cast.
func (a *simActor) heal(cast simCast) {
	a.locked(func() {
		a.cut(cast.first, 0, a.nodes...)
		a.cut(cast.second, 0, a.nodes...)
	})
}

// siege leaves a holder on a bare majority, which it may stop reaching and whose
// pivot may forget, while a rival waits for the first chance.
func (a *simActor) siege() {
	cast := a.cast()
	defer a.heal(cast)
	held, wanted := a.rivals()
	h := a.acquire(cast.first, held, 0)
	if h == nil {
		return
	}
	defer a.unlock(h)
	time.Sleep(simPick(a.dice, 0, a.dice.span(simWindow, 0, 0.5)))
	a.locked(func() {
		if a.dice.chance(0.6) {
			a.loseData(a.dice, cast.pivot)
			a.cut(cast.second, simForever, cast.firsts...)
		}
		if a.dice.chance(0.8) {
			a.cut(cast.first, simForever, simPick(a.dice, a.nodes, []*simNode{cast.pivot})...)
		}
	})
	a.touch(cast.second, wanted, 2*simWindow)
}

// ambush has a node vote for a rival, forget it, and then confirm the holder,
// while the rival's last vote is on its way to a node where the lease runs out.
func (a *simActor) ambush() {
	cast := a.cast()
	defer a.heal(cast)
	held, wanted := a.rivals()
	held.ttl, held.unrenewed = a.dice.span(simWindow, 0.5, 0.9), false
	h := a.acquire(cast.first, held, 0)
	if h == nil {
		return
	}
	defer a.unlock(h)
	lapse := time.Now().Add(simScale(held.ttl, 1/cast.pivot.rate) + time.Millisecond)
	a.locked(func() { a.cut(cast.first, simForever, cast.pivot) })

	// The rival's votes are just young enough to count, or far too old.
	lead := simPick(a.dice, a.dice.span(simSettling, 0.7, 0.9), a.dice.span(a.timeout, 0.75, 0.95))
	time.Sleep(time.Until(lapse) - lead)
	a.locked(func() {
		cast.second.links[cast.pivot.index].requestsUntil = a.fault(simDelay, lead, "%v to %v", cast.second, cast.pivot)
	})
	a.fork(func(a *simActor) { a.touch(cast.second, wanted, 0) })
	time.Sleep(2 * a.latency)
	a.locked(func() {
		a.loseData(a.dice, cast.seconds[0])
		a.cut(cast.first, 0, cast.seconds[0])
	})
	time.Sleep(lead + simSettling)
}

// relay passes a lock on quickly among clients whose clocks and majorities differ,
// and once more after a node has forgotten its marks.
func (a *simActor) relay() {
	cast := a.cast()
	defer a.heal(cast)
	a.locked(func() { a.cut(cast.second, simForever, cast.firsts...) })
	for range 4 {
		a.touch(a.anyClient(), a.wish(), 0)
	}
	earlier, later := a.rivals()
	a.touch(cast.first, earlier, 0)
	a.locked(func() { a.loseData(a.dice, cast.pivot) })
	a.touch(cast.second, later, 2*simWindow)
}

// sleeper pauses a client at one of a call's readings of its clock, while a later
// token is granted and the pivot forgets it and sits out.
func (a *simActor) sleeper() {
	cast := a.cast()
	defer a.heal(cast)
	earlier, later := a.rivals()
	readings := 1 + a.dice.IntN(2)
	a.locked(func() {
		a.cut(cast.second, simForever, cast.firsts...)
		cast.second.onWall = func() {
			if readings--; readings == 0 {
				a.pause(cast.second, 3*simWindow)
			}
		}
	})
	a.fork(func(a *simActor) { a.touch(cast.second, later, 0) })
	time.Sleep(simWindow)
	a.touch(cast.first, earlier, 0)
	a.locked(func() { a.loseData(a.dice, cast.pivot) })
	a.touch(cast.first, earlier, 0) // for the pivot to find its loss
	time.Sleep(3 * simWindow)
}

// encore repeats a claim or a tick after the pivot has forgotten it and sat out,
// when a majority knows nothing of it.
func (a *simActor) encore() {
	cast := a.cast()
	defer a.heal(cast)
	run := simPick(a.dice, a.claim, a.tick)
	run(cast.first, 0)
	a.locked(func() { a.loseData(a.dice, cast.pivot) })
	for range 3 {
		run(cast.second, 0)
		time.Sleep(a.dice.span(simWindow, 0.6, 1.2))
	}
}

// redelivery resumes a handle on a bare majority, and again after the pivot has
// lost data, perhaps to a snapshot in which the lock is still detached.
func (a *simActor) redelivery() {
	cast := a.cast()
	defer a.heal(cast)
	h := a.acquire(cast.second, a.wish(), 0)
	if h == nil {
		return
	}
	defer a.unlock(h)
	handle, ok := a.detach(h, simMaxTTL)
	if !ok {
		return
	}
	a.locked(a.snapshot)
	for _, c := range []*simClient{cast.first, cast.second, cast.second} {
		if heir := a.resume(c, h, handle); heir != nil {
			a.unlock(heir)
			a.locked(func() { a.loseData(a.dice, cast.pivot) })
		} else {
			time.Sleep(a.dice.span(simWindow, 1, 1.3))
		}
	}
}
