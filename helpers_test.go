package redlock_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

// borrow returns a client on the given nodes that is closed at cleanup.
func borrow(tb testing.TB, nodes []*redis.Client, opts ...redlock.Option) *redlock.Client {
	tb.Helper()
	c, err := redlock.New(nodes, opts...)
	testbed.Check(tb, err)
	tb.Cleanup(func() { testbed.Check(tb, c.Close()) })
	return c
}
