package main

import (
	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newBreakCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "break NAME --token T",
		Short: "Free one holder of a lock",
		Long: `Free the holder that has the given token, and no other.

The holder learns of its loss at its next renewal, and until then may work
alongside the next one. Break only a holder that is dead, stuck or fenced.

The exit status is 1 if no holder has the token.`,
	}
	token := cmd.Flags().Int64("token", 0, "the holder's token `T`, as redlock status shows it")
	cmd.RunE = s.connected(func(cmd *cobra.Command, client *redlock.Client, args []string) error {
		if *token <= 0 {
			return failf(exitUsage, "break needs --token with a holder's token, as redlock status shows it")
		}
		found, err := client.Break(cmd.Context(), args[0], *token)
		if err == nil && !found {
			return failf(exitNo, "no holder of %q has token %d", args[0], *token)
		}
		return err
	})
	return arguments(cmd, 1, 1)
}
