package redlock_test

import (
	"fmt"
	"testing"
)

// BenchmarkCycle locks and unlocks distinct names on five nodes.
func BenchmarkCycle(b *testing.B) {
	addrs := benchNodes(b, 5)
	for _, goroutines := range []int{1, 8, 64, 512} {
		for _, c := range contenders {
			b.Run(fmt.Sprintf("goroutines=%d/%s", goroutines, c.name), func(b *testing.B) {
				lock := c.connect(b, addrs)
				measureRate(b, goroutines, func() error { return lock.cycle(freshName()) })
			})
		}
	}
}
