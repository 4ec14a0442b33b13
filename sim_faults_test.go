package redlock_test

import (
	"fmt"
	"slices"
	"time"
)

// The functions in this file need the world's mutex.

// simAnchor is the node that never loses data and that new clients always reach,
// which keeps a history clear of the case that every node is faulty at once.
const simAnchor = 0

// fault records a fault that lasts d, and returns when it ends.
func (s *simWorld) fault(event simEvent, d time.Duration, format string, args ...any) time.Time {
	s.note(event, "%s, for %v", fmt.Sprintf(format, args...), d)
	ends := time.Now().Add(d)
	if ends.After(s.calm) {
		s.calm = ends
	}
	return ends
}

// cut makes a client's connections to some nodes fail for d. With a d of 0 it
// ends an earlier cut.
func (s *simWorld) cut(c *simClient, d time.Duration, nodes ...*simNode) {
	ends := s.fault(simPartition, d, "%v is cut from %v", c, nodes)
	for _, n := range nodes {
		c.links[n.index].cutUntil = ends
	}
}

// partition separates a client from some nodes for d, in one way or another.
func (s *simWorld) partition(dice simDice, c *simClient, d time.Duration, nodes ...*simNode) {
	way := simPick(dice, "cut", "cut", "silence", "requests held", "replies held")
	ends := s.fault(simPartition, d, "%v from %v, %s", c, nodes, way)
	for _, n := range nodes {
		switch l := c.links[n.index]; way {
		case "cut":
			l.cutUntil = ends
		case "silence":
			l.deafUntil = ends
		case "requests held":
			l.requestsUntil = ends
		default:
			l.repliesUntil = ends
		}
	}
}

// pause stops a client's messages and its callers. Its timers still fire, as
// virtual time has no way to hold them.
func (s *simWorld) pause(c *simClient, d time.Duration) {
	c.pausedUntil = s.fault(simClientPause, d, "%v", c)
}

// crash replaces a client with a new one. The old one sends nothing more.
func (s *simWorld) crash(c *simClient) {
	if slot := slices.Index(s.clients, c); slot >= 0 {
		s.fault(simCrash, 0, "%v", c)
		c.crashed = true
		s.background.Go(c.close)
		s.clients[slot] = s.newClient()
	}
}

// loseData makes a node forget, if the history may have another such loss.
func (s *simWorld) loseData(dice simDice, n *simNode) {
	if s.losses == 0 || n.index == simAnchor || !s.nodes[simAnchor].hasRoster() || time.Now().Before(n.downUntil) {
		return
	}
	s.losses--
	n.forgot = time.Now()
	ways := []simEvent{simFlush, simRestart}
	if s.info { // only INFO reveals these
		ways = append(ways, simRestore, simEviction)
	}
	outage := simPick(dice, 0, 0, dice.span(simWindow, 0, 0.5))
	switch way := simPick(dice, ways...); way {
	case simFlush:
		s.fault(way, 0, "%v", n)
		n.flush()
	case simEviction:
		s.fault(way, 0, "%v", n)
		n.evict(dice)
	default:
		n.restart(s.fault(way, outage, "%v", n))
		if way == simRestore {
			n.copyDB(simSnapshotDB, simLiveDB)
		}
	}
}

// snapshot has every node save what a later restart may bring back.
func (s *simWorld) snapshot() {
	s.logf("the nodes save a snapshot")
	for _, n := range s.nodes {
		n.snapshot()
	}
}

// strike injects a random fault that concerns a client or a node.
func (s *simWorld) strike(dice simDice, c *simClient) {
	nodes, d := simShuffled(dice, s.nodes), dice.span(simWindow, 0.1, 1.5)
	switch dice.IntN(10) {
	case 0, 1:
		s.partition(dice, c, d, nodes[s.majority():]...)
	case 2:
		s.partition(dice, c, d, nodes[dice.IntN(s.majority()):]...)
	case 3:
		other := simPick(dice, s.clients...)
		s.partition(dice, c, d, nodes[:s.majority()]...)
		s.partition(dice, other, d, nodes[s.majority():]...)
	case 4:
		nodes[0].pausedUntil = s.fault(simNodePause, d, "%v", nodes[0])
	case 5:
		s.pause(c, d)
	case 6:
		s.crash(c)
	case 7:
		s.snapshot()
	default:
		s.loseData(dice, nodes[0])
	}
}
