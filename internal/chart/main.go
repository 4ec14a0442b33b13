// Chart draws the output of BenchmarkCycle, from standard input, as an SVG bar
// chart of median rates on standard output.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	result = regexp.MustCompile(`^BenchmarkCycle/goroutines=(\d+)/(\S+?)(?:-\d+)?\s.*\s([\d.]+) cycles/s`)

	libraries = []struct{ name, colour string }{
		{"redlock", "#c6302b"}, {"redsync", "#b8bec6"}, {"redsync-failfast", "#6e7781"},
	}
)

// rates holds each library's measured rates, for each number of goroutines.
type rates map[int]map[string][]float64

func main() {
	measured, err := read(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(measured.draw())
}

func read(r io.Reader) (rates, error) {
	measured, lines := rates{}, bufio.NewScanner(r)
	for lines.Scan() {
		if part := result.FindStringSubmatch(lines.Text()); part != nil {
			goroutines, _ := strconv.Atoi(part[1]) // the pattern has checked both
			rate, _ := strconv.ParseFloat(part[3], 64)
			if measured[goroutines] == nil {
				measured[goroutines] = map[string][]float64{}
			}
			measured[goroutines][part[2]] = append(measured[goroutines][part[2]], rate)
		}
	}
	if len(measured) == 0 && lines.Err() == nil {
		return nil, errors.New("the input has no results of BenchmarkCycle")
	}
	return measured, lines.Err()
}

func (r rates) median(goroutines int, library string) float64 {
	sorted := slices.Sorted(slices.Values(r[goroutines][library]))
	if len(sorted) == 0 {
		return 0
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r rates) draw() string {
	const left, longest, row, gap = 120, 400, 20, 14
	top := 1.0
	for goroutines := range r {
		for _, library := range libraries {
			top = max(top, r.median(goroutines, library.name))
		}
	}

	var body strings.Builder
	y := 44
	for _, goroutines := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%d at a time</text>`+"\n", left-10, y+row+13, goroutines)
		for _, library := range libraries {
			rate := r.median(goroutines, library.name)
			width := longest * rate / top
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d">%.1fk %s</text>`+"\n",
				left, y, width, row-3, library.colour, left+width+6, y+13, rate/1000, library.name)
			y += row
		}
		y += gap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="680" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="26" font-weight="bold">Lock and unlock cycles a second, on five nodes</text>
%s</svg>
`, y, left, &body)
}
