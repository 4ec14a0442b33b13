package redlocktest

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/testbed"
)

// A server is one node, and the link by which all clients reach it.
type server struct {
	addr   string
	link   *testbed.Link
	memory atomic.Pointer[testbed.Memory]
}

func newServer(addr string) *server {
	s := &server{addr: addr}
	s.memory.Store(testbed.NewMemory(time.Now))
	s.link = testbed.NewLink(func() (net.Conn, error) { return s.memory.Load().Dial() })
	return s
}

func (s *server) client() *redis.Client {
	dial := func(context.Context, string, string) (net.Conn, error) {
		pipe, err := s.link.Dial()
		return checkedConn{pipe}, err
	}
	return node.Dial(&redis.Options{Addr: s.addr, Dialer: dial}, time.Second)
}

func (s *server) down() { s.link.Cut() }

func (s *server) up() { s.link.Heal() }

func (s *server) restart() {
	s.down()
	s.memory.Swap(testbed.NewMemory(time.Now)).Close()
	s.up()
}

func (s *server) close() {
	s.link.Close()
	s.memory.Load().Close()
}

// checkedConn lets go-redis see that an idle pipe has been closed, as it sees of a
// socket. Otherwise each one left from before an outage would fail a call.
type checkedConn struct{ net.Conn }

func (c checkedConn) SyscallConn() (syscall.RawConn, error) {
	return nothingToRead{}, c.SetWriteDeadline(time.Time{}) // fails once either end is closed
}

type nothingToRead struct{ syscall.RawConn }

func (nothingToRead) Read(func(uintptr) bool) error { return nil }
