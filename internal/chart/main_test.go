package main

import (
	"strings"
	"testing"
)

func TestChartShowsMedians(t *testing.T) {
	measured, err := read(strings.NewReader(`goos: linux
BenchmarkCycle/goroutines=8/redlock-2  10  5 ns/op  9000 cycles/s  0 failed
BenchmarkCycle/goroutines=8/redlock-2  10  5 ns/op  1000 cycles/s  0 failed
BenchmarkCycle/goroutines=8/redlock-2  10  5 ns/op  2000 cycles/s  0 failed
BenchmarkCycle/goroutines=8/redsync-failfast  10  5 ns/op  500.0 cycles/s  0 failed
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`width="400"`, "2.0k redlock", `width="100"`, "0.5k redsync-failfast"} {
		if svg := measured.draw(); !strings.Contains(svg, want) {
			t.Errorf("no %s in %s", want, svg)
		}
	}
	if _, err := read(strings.NewReader("PASS\n")); err == nil {
		t.Error("drew a chart of nothing")
	}
}
