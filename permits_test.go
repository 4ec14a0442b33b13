package redlock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
)

func TestAllPermitsAndNoMoreCanBeTakenAtOnce(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		slow := redlock.WithNodeTimeout(patience)
		clients := []*redlock.Client{ready(t, cl, slow), ready(t, cl, slow), ready(t, cl, slow)}
		sizes := []int{1, 2, 7, 50}
		if cl.Real() {
			sizes = append(sizes, 1000)
		}
		for _, k := range sizes {
			name, opts := fmt.Sprint("pool", k), []redlock.LockOption{redlock.WithPermits(k), redlock.WithTTL(time.Minute)}
			locks := make([]*redlock.Lock, k)
			together(k, func(i int) { locks[i] = take(t, clients[i%3], name, opts...) })
			refused(t, clients[0], name, redlock.ErrHeld, opts...)

			unlock(t, locks[k/2])
			locks[k/2] = await(t, clients[1], name, opts...)
			together(k, func(i int) { unlock(t, locks[i]) })
		}
		awaitClean(t, cl)
	})
}

func TestPermitsHoldUnderContention(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		clients := []*redlock.Client{ready(t, cl), ready(t, cl), ready(t, cl)}
		var inside gauge
		together(15, func(i int) {
			for range 2 {
				l := await(t, clients[i%3], "pool", redlock.WithPermits(4))
				inside.add(1)
				testbed.Eventually(t, "all permits have been in use", func() bool { return inside.peak() >= 4 })
				time.Sleep(2 * time.Millisecond)
				inside.add(-1)
				unlock(t, l)
			}
		})
		if inside.most != 4 {
			t.Fatalf("%d holders of 4 permits", inside.most)
		}
	})
}

// Counting holders on each node would let all three in: each node sees only two.
func TestThreeMajoritiesDoNotGetTwoPermits(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		ready(t, cl)
		granted := 0
		for i := range 3 {
			nodes, links := cl.LinkedClients()
			links[i].Cut()
			_, err := connectVia(t, cl, nodes).TryLock(t.Context(), "pool", redlock.WithPermits(2))
			if err == nil {
				granted++
			} else {
				wantErr(t, err, redlock.ErrHeld)
			}
		}
		if granted != 2 {
			t.Fatalf("%d holders of 2 permits", granted)
		}
	})
}

func TestDifferentKindsExcludeEachOther(t *testing.T) {
	testbed.Each(t, 3, func(t *testing.T, cl *testbed.Cluster) {
		c := ready(t, cl)
		kinds := []redlock.LockOption{redlock.WithMetadata("plain"), redlock.Shared(), redlock.WithPermits(2), redlock.WithPermits(20)}
		for i, kind := range kinds {
			var locks []*redlock.Lock
			for range min(i+1, 2) {
				locks = append(locks, take(t, c, "x", kind))
				for j, other := range kinds {
					if j != i {
						refused(t, c, "x", redlock.ErrHeld, other)
					}
				}
			}
			each(locks, func(l *redlock.Lock) { unlock(t, l) })
		}
	})
}
