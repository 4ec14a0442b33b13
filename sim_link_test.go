package redlock_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// simLink is the path from one client to one node. It carries whole commands, so
// that each can meet a fault of its own.
type simLink struct {
	s      *simWorld
	client *simClient
	node   *simNode
	dice   simDice

	// Until these times connections are reset, messages vanish, and requests or
	// replies are held back.
	cutUntil, deafUntil, requestsUntil, repliesUntil time.Time
	// held counts the messages on their way that a fault has delayed, and troubled
	// is when a fault last let go of one.
	held     int
	troubled time.Time
}

// simFate is what becomes of a message.
type simFate int

const (
	simArrives simFate = iota
	simVanishes
	simBreaks // the connection
)

func (l *simLink) String() string { return l.client.name + "-" + l.node.name }

func (l *simLink) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	l.s.background.Go(func() {
		l.serve(far)
		_ = far.Close()
	})
	return near, nil
}

func (l *simLink) serve(conn net.Conn) {
	for requests := bufio.NewReaderSize(conn, 1024); ; {
		parsed, err := server.ParseReply(requests)
		if err != nil {
			return
		}
		parts, _ := parsed.([]any)
		args := make([]string, len(parts))
		for i, part := range parts {
			args[i], _ = part.(string)
		}

		var reply []byte
		fate := simArrives
		switch args[0] {
		case "eval", "evalsha":
			reply, fate = l.exchange(args)
		case "subscribe":
			reply = l.subscribe(conn, args[1])
		default:
			l.s.locked(func() { reply = l.node.execute(args) })
		}
		switch fate {
		case simArrives:
			_, _ = conn.Write(reply) // if the client has hung up, the next read fails
		case simVanishes:
		case simBreaks:
			return
		}
	}
}

// exchange takes a script call to the node and its reply back. A call that has
// left runs even if the client has given up on it meanwhile.
func (l *simLink) exchange(args []string) (reply []byte, fate simFate) {
	s := l.s
	s.waitOut(&l.client.pausedUntil)
	s.locked(func() {
		l.client.joined = l.client.joined ||
			slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "rl1:") })
	})
	if fate = l.travel(&l.requestsUntil, &l.node.pausedUntil); fate != simArrives {
		return nil, fate
	}
	s.locked(func() {
		reply = l.runScript(args)
		switch {
		case l.dice.chance(s.noise / 2):
			l.repeat(args)
		case l.dice.chance(s.noise / 4):
			s.loseData(l.dice, l.node) // right after its vote
		}
	})
	return reply, l.travel(&l.repliesUntil, &l.client.pausedUntil)
}

// runScript needs the mutex.
func (l *simLink) runScript(args []string) []byte {
	l.s.totals[simScript]++
	reply := l.node.execute(args)
	if *simWire {
		l.s.logf("    %v %s -> %s", l, strings.Join(args[4:], " "), strings.Join(strings.Fields(string(reply)), " "))
	}
	return reply
}

// repeat has a call run again later. The mutex must be held.
func (l *simLink) repeat(args []string) {
	after := l.dice.span(l.s.timeout, 0.01, 1)
	l.s.fault(simRepeat, after, "%v", l)
	l.s.background.Go(func() {
		time.Sleep(after)
		l.s.locked(func() {
			if !time.Now().Before(l.node.downUntil) {
				l.runScript(args)
			}
		})
	})
}

// travel takes a message one way, and holds it until the given times.
func (l *simLink) travel(holds ...*time.Time) simFate {
	s := l.s
	s.mu.Lock()
	defer s.mu.Unlock()
	sleep := func(d time.Duration) {
		s.mu.Unlock()
		defer s.mu.Lock()
		time.Sleep(d)
	}
	sleep(l.dice.span(s.latency, 0.5, 1.5))
	// Exclusion is promised to a new client only if it reaches a node that
	// remembers the set.
	if !l.client.joined && !l.client.crashed && l.node.index == simAnchor {
		return simArrives
	}

	due := time.Now()
	delay, fate := l.disturb()
	l.held++
	sleep(delay)
	for _, until := range holds {
		for time.Now().Before(*until) {
			sleep(time.Until(*until))
		}
	}
	l.held--
	if time.Now().Before(l.node.downUntil) {
		fate = simBreaks
	}
	if fate != simArrives || time.Now().After(due) {
		l.troubled = time.Now()
	}
	return fate
}

// troubledSince reports whether a fault has touched a message since t. The mutex
// must be held.
func (l *simLink) troubledSince(t time.Time) bool { return l.held > 0 || !l.troubled.Before(t) }

// disturb applies the link's faults to a message. The mutex must be held.
func (l *simLink) disturb() (delay time.Duration, fate simFate) {
	s, now := l.s, time.Now()
	switch {
	case l.client.crashed || now.Before(l.cutUntil):
		return 0, simBreaks
	case now.Before(l.deafUntil):
		return 0, simVanishes
	case l.dice.chance(s.noise):
		// Around the ages at which a vote stops counting and a call times out.
		delay = l.dice.span(simPick(l.dice, simSettling, s.timeout), 0.3, 1.5)
		s.fault(simDelay, delay, "%v", l)
	case l.dice.chance(s.noise / 4):
		s.fault(simLoss, s.timeout, "%v", l)
		return 0, simVanishes
	case l.dice.chance(s.noise / 2):
		s.fault(simReset, 0, "%v", l)
		return 0, simBreaks
	}
	return delay, simArrives
}

// subscribe has a channel's messages sent down conn, and returns the reply.
func (l *simLink) subscribe(conn net.Conn, channel string) []byte {
	bulk := func(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }
	l.s.locked(func() {
		l.node.subscribers[channel] = func(message string) {
			l.s.background.Go(func() {
				if l.travel(&l.repliesUntil, &l.client.pausedUntil) == simArrives {
					_, _ = conn.Write([]byte("*3\r\n" + bulk("message") + bulk(channel) + bulk(message))) // a hint
				}
			})
		}
	})
	return []byte("*3\r\n" + bulk("subscribe") + bulk(channel) + ":1\r\n")
}
