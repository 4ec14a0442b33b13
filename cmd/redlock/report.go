package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redlock/redlock"
)

// lockReport is a [redlock.Status] as the command shows it.
type lockReport struct {
	Name    string         `json:"name"`
	State   string         `json:"state"`
	Holders []holderReport `json:"holders"`
	Nodes   []viewReport   `json:"nodes"`
}

type viewReport struct {
	Addr    string         `json:"addr"`
	State   string         `json:"state"`
	Holders []holderReport `json:"holders"`
	Error   string         `json:"error,omitempty"`
}

type holderReport struct {
	Mode     string       `json:"mode"`
	Permits  int          `json:"permits,omitempty"`
	Token    int64        `json:"token,omitempty"`
	Left     milliseconds `json:"left_ms"`
	Metadata string       `json:"metadata"`
}

func newLockReport(status redlock.Status, known bool) lockReport {
	report := lockReport{
		Name: status.Name, State: lockState(status.Holders, known),
		Holders: newHolderReports(status.Holders), Nodes: []viewReport{},
	}
	for _, node := range status.Nodes {
		view := viewReport{Addr: node.Addr, State: lockState(node.Holders, node.Err == nil), Holders: newHolderReports(node.Holders)}
		if node.Err != nil {
			view.Error = node.Err.Error()
		}
		report.Nodes = append(report.Nodes, view)
	}
	return report
}

func lockState(holders []redlock.Holder, known bool) string {
	switch {
	case !known:
		return "unknown"
	case len(holders) == 0:
		return "free"
	}
	return "held"
}

func newHolderReports(holders []redlock.Holder) []holderReport {
	reports := make([]holderReport, len(holders))
	for i, h := range holders {
		mode := "exclusive"
		switch {
		case h.Foreign:
			mode = "foreign"
		case h.Shared:
			mode = "shared"
		case h.Permits > 0:
			mode = "permit"
		}
		reports[i] = holderReport{Mode: mode, Permits: h.Permits, Token: h.Token, Left: milliseconds(h.TTL), Metadata: h.Metadata}
	}
	return reports
}

func (h holderReport) token() string {
	if h.Token == 0 {
		return ""
	}
	return strconv.FormatInt(h.Token, 10)
}

func (h holderReport) left() string { return time.Duration(h.Left).String() }

// A listReport has a row for each holder of each lock.
type listReport []lockReport

func (locks listReport) text() string {
	rows := [][]string{{"NAME", "MODE", "TOKEN", "LEFT", "HOLDER"}}
	for _, lock := range locks {
		for _, h := range lock.Holders {
			mode := h.Mode
			if h.Permits > 0 {
				mode = fmt.Sprintf("1 of %d", h.Permits)
			}
			rows = append(rows, []string{lock.Name, mode, h.token(), h.left(), h.Metadata})
		}
	}
	return table(rows)
}

func (r lockReport) text() string {
	summary := fmt.Sprintf("%s is %s\n", printable(r.Name), r.State)
	if len(r.Holders) > 0 {
		summary = listReport{r}.text()
	}
	rows := [][]string{{"NODE", "STATE", "TOKEN", "LEFT", "ERROR"}}
	for _, view := range r.Nodes {
		if len(view.Holders) == 0 {
			rows = append(rows, []string{view.Addr, view.State, "", "", view.Error})
		}
		for _, h := range view.Holders {
			rows = append(rows, []string{view.Addr, view.State, h.token(), h.left(), view.Error})
		}
	}
	return summary + "\n" + table(rows)
}
