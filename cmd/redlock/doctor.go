package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newDoctorCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the nodes, and say whether one can be restarted",
		Long: `Check each node, and say what to fix and how many more failures the set can take.

The exit status is 0 if every node votes and the set can lose one, 1 if not, and
69 if too few nodes vote to grant a lock. Warnings do not change it.`,
		Example: "  until redlock doctor; do sleep 5; done   # before restarting each node",
	}
	show := printer(cmd)
	cmd.RunE = s.connected(func(cmd *cobra.Command, client *redlock.Client, _ []string) error {
		diagnosis, err := client.Diagnose(cmd.Context())
		if err != nil {
			return err
		}
		report := newSetReport(diagnosis)
		switch err := show(report); {
		case err != nil || report.SafeToRestart:
			return err
		case report.Spare < 0:
			return &exitError{status: exitNoQuorum}
		}
		return &exitError{status: exitNo}
	})
	return arguments(cmd, 0, 0)
}

// setReport is a [redlock.Diagnosis] as the command shows it.
type setReport struct {
	Voting        int          `json:"voting"`
	Spare         int          `json:"spare"`
	SafeToRestart bool         `json:"safe_to_restart"`
	Nodes         []nodeReport `json:"nodes"`
}

type nodeReport struct {
	Addr           string          `json:"addr"`
	State          string          `json:"state"`
	Latency        milliseconds    `json:"latency_ms,omitempty"`
	ClockOffset    milliseconds    `json:"clock_offset_ms,omitempty"`
	Version        string          `json:"version,omitempty"`
	Role           string          `json:"role,omitempty"`
	EvictionPolicy string          `json:"eviction_policy,omitempty"`
	SittingOut     milliseconds    `json:"sitting_out_ms,omitempty"`
	Findings       []findingReport `json:"findings"`
}

type findingReport struct {
	Kind    redlock.FindingKind `json:"kind"`
	Fault   bool                `json:"fault"`
	Problem string              `json:"problem"`
	Fix     string              `json:"fix"`
}

func newSetReport(d redlock.Diagnosis) setReport {
	report := setReport{Spare: d.Spare}
	for _, n := range d.Nodes {
		node := nodeReport{
			Addr: n.Addr, State: nodeState(n), Version: n.Version, Role: n.Role, EvictionPolicy: n.EvictionPolicy,
			Latency: milliseconds(n.Latency), ClockOffset: milliseconds(n.ClockOffset), SittingOut: milliseconds(n.SittingOut),
			Findings: []findingReport{},
		}
		for _, finding := range n.Findings {
			node.Findings = append(node.Findings, findingReport(finding))
		}
		if n.Votes() {
			report.Voting++
		}
		report.Nodes = append(report.Nodes, node)
	}
	report.SafeToRestart = report.Voting == len(d.Nodes) && d.Spare > 0
	return report
}

func nodeState(n redlock.NodeHealth) string {
	switch {
	case n.Votes():
		return "ok"
	case n.Findings[0].Kind == redlock.FindingDown:
		return "down"
	case n.Findings[0].Kind == redlock.FindingSittingOut:
		return "sitting_out"
	}
	return "faulty"
}

func (r setReport) text() string {
	rows := [][]string{{"NODE", "STATE", "LATENCY", "CLOCK", "VERSION", "ROLE", "EVICTION"}}
	var findings strings.Builder
	for _, n := range r.Nodes {
		rows = append(rows, []string{
			n.Addr, strings.ReplaceAll(n.State, "_", " "), measured("%.2fms", n.Latency), measured("%+.1fms", n.ClockOffset),
			n.Version, n.Role, n.EvictionPolicy,
		})
		for _, f := range n.Findings {
			level := "warning"
			if f.Fault {
				level = "fault"
			}
			fmt.Fprintf(&findings, "\n%s: %s: %s\n  fix: %s\n", printable(n.Addr), level, printable(f.Problem), printable(f.Fix))
		}
	}
	return table(rows) + findings.String() + "\n" + r.verdict()
}

// measured formats d in milliseconds, unless it is unknown.
func measured(format string, d milliseconds) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf(format, float64(d)/float64(time.Millisecond))
}

func (r setReport) verdict() string {
	text := fmt.Sprintf("Voting nodes: %d of %d. ", r.Voting, len(r.Nodes))
	switch {
	case r.Spare < 0:
		text += fmt.Sprintf("No lock can be granted without %d more.", -r.Spare)
	case r.Spare == 0:
		text += "The set can take no more failures."
	case r.Spare == 1:
		text += "The set can take 1 more failure."
	default:
		text += fmt.Sprintf("The set can take %d more failures.", r.Spare)
	}
	if len(r.Nodes)%2 == 0 {
		text += fmt.Sprintf(" A set of %d is no more tolerant than one of %d.", len(r.Nodes), len(r.Nodes)-1)
	}
	if r.SafeToRestart {
		return text + "\nIt is safe to restart one node.\n"
	}
	return text + "\nIt is not safe to restart a node.\n"
}
