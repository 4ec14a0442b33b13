package redlock_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

// BenchmarkSizes varies the size of names, of metadata and of LockAll.
func BenchmarkSizes(b *testing.B) {
	c := borrow(b, plainClients(b, benchNodes(b)))
	for _, size := range []int{30, 300, 3000} {
		padding := strings.Repeat("x", size)
		b.Run(fmt.Sprint("name=", size), func(b *testing.B) {
			measureRate(b, load, func() error { name := freshName(); return ours(c).cycle(name + padding[len(name):]) })
		})
		b.Run(fmt.Sprint("metadata=", size), func(b *testing.B) { measureCycles(b, load, ours(c, redlock.WithMetadata(padding))) })
	}
	for _, size := range []int{10, 100, 1000, 10_000} {
		b.Run(fmt.Sprint("lock-all=", size), func(b *testing.B) {
			names := numbered(freshName(), size)
			measureRate(b, 1, func() error {
				l, err := c.LockAll(b.Context(), names)
				if err != nil {
					return err
				}
				return l.Unlock(b.Context())
			})
		})
	}
}

// BenchmarkCrowd has one goroutine come and go beside a name's other holders. The
// permits are all but ten taken, so that a free one has to be looked for.
func BenchmarkCrowd(b *testing.B) {
	c := borrow(b, plainClients(b, benchNodes(b)))
	for _, size := range []int{100, 1000, 10_000} {
		for _, kind := range []struct {
			name string
			opt  redlock.LockOption
		}{{"readers", redlock.Shared()}, {"permits", redlock.WithPermits(size)}} {
			name := freshName()
			locks := make([]*redlock.Lock, size-10)
			for i := range locks {
				locks[i] = take(b, c, name, kind.opt)
			}
			b.Run(fmt.Sprint(kind.name, "=", size), func(b *testing.B) {
				measureRate(b, 1, func() error { return ours(c, kind.opt).cycle(name) })
			})
			each(locks, func(l *redlock.Lock) { unlock(b, l) })
		}
	}
}

// BenchmarkList varies how many held names there are to list.
func BenchmarkList(b *testing.B) {
	c, held := onOwnServers(b, 5), 0
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			held += leaveTaken(c, n-held)
			for b.Loop() {
				if statuses, err := c.List(b.Context(), ""); len(statuses) != held {
					b.Fatalf("listed %d of %d: %v", len(statuses), held, err)
				}
			}
		})
	}
}

// leaveTaken leaves up to n new names taken for an hour, and returns how many.
func leaveTaken(c *redlock.Client, n int) int {
	kept := ours(c, redlock.WithMinHold(time.Hour))
	return int(spread(n, 512, func() error { return kept.cycle(freshName()) }))
}

// BenchmarkNodes varies the number of nodes.
func BenchmarkNodes(b *testing.B) {
	for _, n := range []int{3, 5, 7, 9} {
		c := onOwnServers(b, n)
		b.Run(fmt.Sprint(n), func(b *testing.B) { measureCycles(b, load, ours(c)) })
	}
}

// BenchmarkNames compares nodes that hold 1,000,000 other names with nodes that hold 1,000.
func BenchmarkNames(b *testing.B) {
	many, few := onOwnServers(b, 5), onOwnServers(b, 5)
	leaveTaken(many, 1_000_000)
	leaveTaken(few, 1000)
	measureShare(b, ours(many), ours(few))
}

// BenchmarkHold has one client hold 100,000 renewing locks for a minute.
func BenchmarkHold(b *testing.B) {
	c := onOwnServers(b, 5)
	testbed.Check(b, ours(c).cycle(freshName()))
	for b.Loop() {
		locks := make([]*redlock.Lock, 100_000)
		heap, idle := liveHeap(), runtime.NumGoroutine()
		var next atomic.Int64
		spread(len(locks), 512, func() error {
			locks[next.Add(1)-1] = take(b, c, freshName())
			return nil
		})
		goroutines, bytes := 0, int64(0)
		for range 12 {
			time.Sleep(5 * time.Second)
			goroutines, bytes = max(goroutines, runtime.NumGoroutine()), max(bytes, liveHeap()-heap)
		}
		next.Store(0)
		kept := spread(len(locks), 512, func() error { return locks[next.Add(1)-1].Unlock(b.Context()) })
		b.ReportMetric(float64(int64(len(locks))-kept), "lost")
		b.ReportMetric(float64(bytes)/float64(len(locks)), "B/lock")
		b.ReportMetric(float64(goroutines-idle), "more-goroutines")
	}
}
