package testbed

import (
	"bytes"
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// Link is a path to a server on which faults can be injected. With a server in
// memory it uses no sockets, and so works in a testing/synctest bubble.
type Link struct {
	dial  func() (net.Conn, error)
	pumps sync.WaitGroup

	mu       sync.Mutex
	state    linkState
	changed  chan struct{} // closed when the state changes
	delay    time.Duration
	drops    int
	conns    map[net.Conn]struct{}
	listener net.Listener
}

type linkState int

const (
	open linkState = iota
	cut
	stalled
	swallowing
)

// NewLink returns a healthy link to the server that dial reaches.
func NewLink(dial func() (net.Conn, error)) *Link {
	return &Link{dial: dial, changed: make(chan struct{}), conns: map[net.Conn]struct{}{}}
}

// Cut breaks the link's connections and refuses new ones.
func (l *Link) Cut() { l.set(cut) }

// Stall holds all traffic, as a frozen server does. What was sent arrives at
// Heal, even if its sender has given up by then.
func (l *Link) Stall() { l.set(stalled) }

// Swallow makes all traffic vanish without an error.
func (l *Link) Swallow() { l.set(swallowing) }

// Heal ends Cut, Stall or Swallow.
func (l *Link) Heal() { l.set(open) }

// Delay sets the round-trip time that the link adds.
func (l *Link) Delay(roundTrip time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = roundTrip / 2
}

// DropReply breaks the connection in place of the server's next reply.
func (l *Link) DropReply() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drops++
}

func (l *Link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A stream that has lost bytes cannot go on.
	if state == cut || l.state == swallowing {
		for conn := range l.conns {
			_ = conn.Close()
		}
	}
	l.state = state
	close(l.changed)
	l.changed = make(chan struct{})
}

// Close cuts the link and waits for its goroutines.
func (l *Link) Close() {
	l.Cut()
	if l.listener != nil {
		_ = l.listener.Close()
	}
	l.pumps.Wait()
}

// Dial connects through the link.
func (l *Link) Dial() (net.Conn, error) {
	client, near := net.Pipe()
	if err := l.serve(near); err != nil {
		return nil, err
	}
	return client, nil
}

// Dialer is Dial in the form of redis.Options.Dialer.
func (l *Link) Dialer(context.Context, string, string) (net.Conn, error) { return l.Dial() }

// Listen makes the link a TCP proxy too, and returns its loopback address. While
// the link is cut, the proxy hangs up on whoever connects.
func (l *Link) Listen() (string, error) {
	listener, err := listenLoopback()
	if err != nil {
		return "", err
	}
	l.listener = listener
	l.pumps.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if l.serve(near) != nil {
				_ = near.Close()
			}
		}
	})
	return listener.Addr().String(), nil
}

func listenLoopback() (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func (l *Link) isCut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == cut
}

// serve dials without the mutex. On a busy machine each dial is slow, and a few clients
// that connect at once would otherwise stop all traffic on the link.
func (l *Link) serve(near net.Conn) error {
	if l.isCut() {
		return errRefused
	}
	far, err := l.dial()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == cut {
		_ = far.Close()
		return errRefused
	}
	l.conns[near], l.conns[far] = struct{}{}, struct{}{}
	l.pump(near, far, false)
	l.pump(far, near, true)
	return nil
}

type chunk struct {
	data []byte
	due  time.Time
}

// pump carries one direction of a connection. It reads ahead, as a socket's
// buffer would, so that a writer is not held up by a delay or a stall.
func (l *Link) pump(from, to net.Conn, replies bool) {
	chunks := make(chan chunk, 256)
	l.pumps.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 16<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			l.mu.Lock()
			due := time.Now().Add(l.delay)
			l.mu.Unlock()
			chunks <- chunk{bytes.Clone(buffer[:n]), due}
		}
	})
	l.pumps.Go(func() {
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if l.admit(to, replies) {
				_, _ = to.Write(c.data) // if it is closed, so will from be
			}
		}
		_ = to.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, to)
	})
}

// admit waits out a stall, and reports whether a chunk may pass.
func (l *Link) admit(to net.Conn, reply bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.state == stalled {
		changed := l.changed
		l.mu.Unlock()
		<-changed
		l.mu.Lock()
	}
	if reply && l.drops > 0 {
		l.drops--
		_ = to.Close()
	}
	return l.state == open
}
