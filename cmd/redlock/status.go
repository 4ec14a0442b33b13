package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newStatusCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show who holds a lock, and each node's view of it",
		Long: `Show who holds a lock, and each node's view of it.

The exit status is 0 whether the lock is held or free, and 69 if too few nodes
answer to tell.`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.connected(func(cmd *cobra.Command, client *redlock.Client, args []string) error {
		status, err := client.Inspect(cmd.Context(), args[0])
		if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
			return err
		}
		report := newLockReport(status, err == nil)
		if *asJSON {
			return cmp.Or(writeJSON(cmd.OutOrStdout(), report), err)
		}
		_, writeErr := io.WriteString(cmd.OutOrStdout(), report.text())
		return cmp.Or(writeErr, err)
	})
	return arguments(cmd, 1, 1)
}

func newListCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [PATTERN]",
		Short: "List the locks that are held",
		Long: `List the locks that are held, or those whose names match a Redis glob pattern.

It scans the nodes' whole key space, and leaves out other libraries' locks.`,
		Example: "  redlock list 'jobs:*'",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.connected(func(cmd *cobra.Command, client *redlock.Client, args []string) error {
		statuses, err := client.List(cmd.Context(), cmp.Or(args...))
		if err != nil {
			return err
		}
		reports := make([]lockReport, len(statuses))
		for i, status := range statuses {
			reports[i] = newLockReport(status, true)
		}
		if *asJSON {
			return writeJSON(cmd.OutOrStdout(), reports)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), holderTable(reports...))
		return err
	})
	return arguments(cmd, 0, 1)
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON instead of a table")
}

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

// holderTable has a row for each holder of each lock.
func holderTable(locks ...lockReport) string {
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
		summary = holderTable(r)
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
