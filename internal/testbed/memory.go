package testbed

import (
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// Memory is a miniredis server whose TTLs run, and which uses no sockets.
type Memory struct {
	*miniredis.Miniredis
	mu  sync.Mutex
	now func() time.Time
}

// NewMemory returns a server that reads the time from now.
func NewMemory(now func() time.Time) *Memory {
	m := &Memory{Miniredis: miniredis.NewMiniRedis(), now: now}
	m.tick()
	m.ClockTTL(true)
	return m
}

// tick moves the server's clock. It moves only between commands, so that keys
// do not expire within a script, just as on a real server.
func (m *Memory) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.SetTime(m.now())
}

// Dial connects to the server.
func (m *Memory) Dial() (net.Conn, error) {
	conn, err := m.Miniredis.Dial()
	return tickingConn{conn, m}, err
}

type tickingConn struct {
	net.Conn
	server *Memory
}

func (c tickingConn) Write(b []byte) (int, error) {
	c.server.tick()
	return c.Conn.Write(b)
}
